"""Pretrained models in Flax NNX.

Array names end in their shape, here and in the packages above:

    B batch (or packed rows)   L length        S length of what is attended to
    D width                    H heads         E width of a head
    V vocabulary               K beams         C children of a trie node
    T docid length             N documents     Q queries
"""
