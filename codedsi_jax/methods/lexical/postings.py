"""An inverted index: for each word, the documents that hold it and their weights."""

import array
import collections
import dataclasses
import json
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import safetensors.numpy

from codedsi_jax.models.weights.on_disk import OnDisk


@dataclasses.dataclass(frozen=True)
class Counts:
    """What a weighting formula reads. W runs over postings: pairs of a word and a document with it."""

    documents: int
    mean_length: float
    frequency_W: np.ndarray  # Occurrences of the word in the document.
    length_W: np.ndarray  # Words in the document.
    holders_W: np.ndarray  # Documents that hold the word.


def tfidf_weights(counts: Counts) -> np.ndarray:
    """Equations 1 to 3 of CodeDSI (Nadeem et al. 2022), with the natural logarithm."""
    return counts.frequency_W / counts.length_W * np.log1p(counts.documents / counts.holders_W)


def bm25_weights(counts: Counts, k1: float, b: float) -> np.ndarray:
    """BM25 with Lucene's IDF, which is never negative."""
    idf_W = np.log1p((counts.documents - counts.holders_W + 0.5) / (counts.holders_W + 0.5))
    damping_W = k1 * (1 - b + b * counts.length_W / counts.mean_length)
    return idf_W * counts.frequency_W * (k1 + 1) / (counts.frequency_W + damping_W)


@dataclasses.dataclass(frozen=True)
class Postings:
    """Word `w` has the postings from `starts[w]` to `starts[w + 1]`."""

    words: dict[str, int]
    starts: np.ndarray
    document_W: np.ndarray
    weight_W: np.ndarray

    @classmethod
    def build(cls, documents: Iterable[list[str]], weigh: Callable[[Counts], np.ndarray]) -> "Postings":
        words: dict[str, int] = {}
        word_list = array.array("i")
        frequencies = array.array("i")
        distinct = array.array("i")  # How many different words each document has.
        lengths = array.array("i")
        for document in documents:
            counter = collections.Counter(document)
            word_list.extend(words.setdefault(word, len(words)) for word in counter)
            frequencies.extend(counter.values())
            distinct.append(len(counter))
            lengths.append(len(document))
        word_W = np.asarray(word_list)
        length_N = np.asarray(lengths)
        order_W = np.argsort(word_W, kind="stable")
        document_W = np.repeat(np.arange(len(lengths), dtype=np.int32), distinct)[order_W]
        holders = np.bincount(word_W, minlength=len(words))
        counts = Counts(
            documents=len(lengths),
            mean_length=float(length_N.mean()),
            frequency_W=np.asarray(frequencies)[order_W],
            length_W=length_N[document_W],
            holders_W=holders[word_W[order_W]],
        )
        starts = np.append(0, np.cumsum(holders))
        return cls(words, starts, document_W, weigh(counts).astype(np.float32))

    def scores(self, query: list[str], allowed_N: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The documents that share a word with the query, in order, and their scores.

        A repeated word counts each time; an unknown one adds nothing.
        """
        document_W, weight_W = self._read(query, len(self.weight_W))
        total_N = np.bincount(document_W, weight_W)
        if allowed_N is not None:
            total_N = np.where(allowed_N[: len(total_N)], total_N, 0)
        documents = np.flatnonzero(total_N)
        return documents, total_N[documents].astype(np.float32)

    def leading_scores(self, query: list[str], depth: int) -> tuple[np.ndarray, np.ndarray]:
        """`scores` from each word's first `depth` postings, at a cost that does not grow with the corpus."""
        document_W, weight_W = self._read(query, depth)
        documents, place_W = np.unique(document_W, return_inverse=True)
        return documents, np.bincount(place_W, weight_W).astype(np.float32)

    def heaviest_first(self) -> "Postings":
        """The same postings, with each word's in order of falling weight."""
        word_W = np.repeat(np.arange(len(self.words)), np.diff(self.starts))
        order_W = np.lexsort((-self.weight_W, word_W))
        return dataclasses.replace(self, document_W=self.document_W[order_W], weight_W=self.weight_W[order_W])

    def _read(self, query: list[str], depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The documents and the weights of the first `depth` postings of each of the query's words."""
        # The empty slices give the result its type when no word is known.
        documents = [self.document_W[:0]]
        weights = [self.weight_W[:0]]
        counts = collections.Counter(self.words[word] for word in query if word in self.words)
        for word, count in counts.items():
            span = slice(self.starts[word], min(self.starts[word + 1], self.starts[word] + depth))
            documents.append(self.document_W[span])
            weights.append(self.weight_W[span] * count)
        return np.concatenate(documents), np.concatenate(weights)

    def save(self, folder: Path) -> None:
        (folder / "words.json").write_text(json.dumps(list(self.words)), encoding="ascii")
        arrays = {"starts": self.starts, "document": self.document_W, "weight": self.weight_W}
        safetensors.numpy.save_file(arrays, folder / "postings.safetensors")

    @classmethod
    def load(cls, folder: Path) -> "Postings":
        words = {word: number for number, word in enumerate(json.loads((folder / "words.json").read_bytes()))}
        arrays = OnDisk(folder / "postings.safetensors")
        return cls(words, arrays["starts"], arrays["document"], arrays["weight"])
