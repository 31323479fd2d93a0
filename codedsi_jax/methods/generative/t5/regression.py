"""A regression that sets each token's vector, so that a T5 starts near its teacher."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from codedsi_jax.encoding.tokenizer import Tokens

_RIDGE = 0.1
_ITERATIONS = 12


def fitted_table(table_VxE: np.ndarray, tokens: Tokens, query_QxE: np.ndarray) -> np.ndarray:
    """The tokens' vectors. Only those that are still zero are fitted, so an update forgets nothing here."""
    weight_QxV = _weights(tokens, len(table_VxE))
    new = np.setdiff1d(weight_QxV.indices, np.flatnonzero(table_VxE.any(axis=1)))
    fitted_VxE = table_VxE.copy()
    fitted_VxE[new] = _ridge(weight_QxV[:, new], query_QxE - weight_QxV @ table_VxE)
    return fitted_VxE


def _weights(tokens: Tokens, vocabulary: int) -> scipy.sparse.csr_array:
    """What each token's vector counts in each query's, as in `TokenVectors`."""
    weights = np.repeat(tokens.lengths**-0.5, tokens.lengths).astype(np.float32)
    return scipy.sparse.csr_array((weights, tokens.flat, tokens.starts), (len(tokens), vocabulary))


def _ridge(input_QxV: scipy.sparse.csr_array, wanted_QxE: np.ndarray) -> np.ndarray:
    """By conjugate gradients, for all E columns at once."""
    count = input_QxV.shape[1]
    width = wanted_QxE.shape[1]
    gram_VxV = input_QxV.T @ input_QxV + _RIDGE * scipy.sparse.eye_array(count, dtype=np.float32)

    def times_gram(flat: np.ndarray) -> np.ndarray:
        return (gram_VxV @ flat.reshape(count, width)).ravel()

    operator = scipy.sparse.linalg.LinearOperator((count * width,) * 2, times_gram, dtype=np.float32)
    scaling = scipy.sparse.diags_array(np.repeat(1 / gram_VxV.diagonal(), width))
    right = (input_QxV.T @ wanted_QxE).ravel()
    flat, _ = scipy.sparse.linalg.cg(operator, right, M=scaling, maxiter=_ITERATIONS)
    return flat.reshape(count, width)
