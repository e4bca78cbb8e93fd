"""From the scores of every open position to a small summary of those that ended as an answer word."""

from collections.abc import Mapping

import numpy as np

from reliability_suite.sampling.trace import Leaning, Trace


def with_leanings(trace: Trace, words: Mapping[int, str]) -> Trace:
    """`words` has the answer word that each watched token spells."""
    spelt = np.array([words[token] for token in trace.watched])
    leanings = []
    for position, token in enumerate(trace.token_ids):
        if token not in words:
            continue
        seen = [one for one in trace.scores if position in one.positions]
        scores = np.array([one.log_probs[one.positions.index(position)] for one in seen])
        if seen:
            pooled = {
                word: np.logaddexp.reduce(scores[:, spelt == word], axis=1).tolist()
                for word in dict.fromkeys(words.values())
            }
            leanings.append(Leaning(position=position, steps=[one.step for one in seen], log_probs=pooled))
    return trace.model_copy(update={"watched": [], "scores": [], "leanings": leanings})
