"""Greedy decoding of a batch of clips into timed hypotheses.

The libraries' own loops give a batch one token limit, and go on computing clips that have ended.
Here each clip has a limit of its own, and leaves the batch when it is done.
"""

from collections.abc import Sequence
from typing import Protocol

import torch

from omnimem.base.errors import ModelError
from omnimem.protocols import SPEECH_CLIP_SECONDS, SPEECH_RATE
from omnimem_models.speech.hypothesis import Hypothesis, Vocabulary

_LATEST_FIRST_PHRASE = 1.0  # seconds; left free, the model tends to skip a clip's opening


class Decoder(Protocol):
    """Whisper's decoder, listening to a batch of encoded clips and remembering what it was fed."""

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        """Feed each clip one token, and return the logits of its next."""

    def keep(self, rows: torch.Tensor) -> None:
        """Drop all other clips from the batch."""


def decode(decoder: Decoder, lengths: torch.Tensor, vocabulary: Vocabulary, language: str | None) -> list[Hypothesis]:
    """Write a hypothesis for each clip. `lengths` counts their samples, on the model's device."""
    logits, hypotheses = _prompt(decoder, lengths, vocabulary, language)
    control = range(vocabulary.end + 1, vocabulary.first_timestamp)
    banned = torch.tensor([*vocabulary.suppressed, *control], device=lengths.device)
    active = hypotheses
    while True:
        scores = _constrain(logits.float().index_fill(1, banned, -torch.inf), active, vocabulary)
        best, tokens = scores.log_softmax(dim=1).max(dim=1)
        choices = zip(active, tokens.tolist(), best.tolist(), strict=True)
        rows = [row for row, (hypothesis, token, score) in enumerate(choices) if hypothesis.add(token, score)]
        if not rows:
            return hypotheses
        if len(rows) < len(active):
            decoder.keep(torch.tensor(rows, device=lengths.device))
            active, tokens = [active[row] for row in rows], tokens[rows]
        logits = decoder.step(tokens)


def _prompt(
    decoder: Decoder, lengths: torch.Tensor, vocabulary: Vocabulary, language: str | None
) -> tuple[torch.Tensor, list[Hypothesis]]:
    """Feed the start, language and task tokens. The first step tells the language, and silence."""
    chosen = vocabulary.language_token(language)
    start = torch.full_like(lengths, vocabulary.start)
    logits = decoder.step(start).float()
    if logits.isnan().any():
        raise ModelError('Whisper overflowed. Set precision = "fp32" in its config section.')
    speech_probability = 1 - logits.softmax(dim=1)[:, vocabulary.no_speech]
    language_probability = torch.ones_like(speech_probability)
    if vocabulary.languages:
        languages = start.new_tensor(list(vocabulary.languages.values()))
        language_probability, likeliest = logits[:, languages].softmax(dim=1).max(dim=1)
        decoder.step(languages[likeliest] if chosen is None else torch.full_like(start, chosen))
        logits = decoder.step(torch.full_like(start, vocabulary.transcribe))
    seconds = [length / SPEECH_RATE for length in lengths.tolist()]
    clips = zip(seconds, speech_probability.tolist(), language_probability.tolist(), strict=True)
    return logits, [Hypothesis(vocabulary, *clip) for clip in clips]


def _constrain(scores: torch.Tensor, hypotheses: Sequence[Hypothesis], vocabulary: Vocabulary) -> torch.Tensor:
    """Rule out the tokens that cannot come next."""
    ids = torch.arange(scores.shape[1], device=scores.device)
    bounds = ids.new_tensor([_allowed(hypothesis, vocabulary) for hypothesis in hypotheses])
    low, high, earliest, latest = bounds.T[..., None]
    allowed = ((low <= ids) & (ids <= high)) | ((earliest <= ids) & (ids <= latest))
    scores = scores.masked_fill(~allowed, -torch.inf)
    # The chance of a timestamp is spread over many neighbours, so they compete with words as one.
    words, timestamps = scores[:, : vocabulary.first_timestamp], scores[:, vocabulary.first_timestamp :]
    words.masked_fill_((timestamps.logsumexp(dim=1) > words.amax(dim=1))[:, None], -torch.inf)
    return scores


def _allowed(hypothesis: Hypothesis, vocabulary: Vocabulary) -> tuple[int, int, int, int]:
    """The first and last token of two ranges: of words or the end, and of timestamps."""
    end, timestamp, nothing = vocabulary.end, vocabulary.timestamp, (-1, -1)
    if not hypothesis.segments:
        return *nothing, timestamp(0), timestamp(_LATEST_FIRST_PHRASE)
    segment = hypothesis.segments[-1]
    if segment.end is not None:
        return end, end, timestamp(segment.end), timestamp(SPEECH_CLIP_SECONDS)
    if not segment.words:
        return 0, end, *nothing
    return 0, end, timestamp(segment.start) + 1, timestamp(SPEECH_CLIP_SECONDS)
