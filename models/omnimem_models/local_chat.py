"""Vision-language, chat and text-to-text models that run in this process, through transformers."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from PIL import Image

from omnimem.protocols import Picture, Prompt, Reply
from omnimem_models.chat_text import in_plain_text, strip_reasoning, with_calls
from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.conversion import converted
from omnimem_models.runtime.hardware import PrecisionOrInt8, place
from omnimem_models.runtime.int8_text import TextRecipe

_BATCH_TOKENS = 2048


class LocalChat(FromCheckpoint):
    """Decodes greedily. `tiling` shows a picture in tiles too: it reads small print, at ten times the cost.

    On a CPU, a model that reads only text runs in int8.
    """

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        precision: PrecisionOrInt8 = "auto",
        batch_size: int | None = None,
        tiling: bool = False,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        self._device, self._precision, self._batch_size, self._tiling = device, precision, batch_size, tiling
        self._on_cpu = place(device).on_cpu

    def complete(self, prompts: Sequence[Prompt]) -> list[Reply]:
        replies = self._complete([*map(in_plain_text, prompts)])
        return [with_calls(reply, prompt.tools) for reply, prompt in zip(replies, prompts, strict=True)]

    def _complete(self, prompts: Sequence[Prompt]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        for form in set(map(_form, prompts)):
            group = {index: one for index, one in enumerate(prompts) if _form(one) == form}
            found = self._runner.map([*group.values()], self._encode, partial(self._replies, form), _length)
            replies.update(zip(group, found, strict=True))
        return [replace(replies[index], notes=self._notes(prompt)) for index, prompt in enumerate(prompts)]

    def _notes(self, prompt: Prompt) -> tuple[str, ...]:
        if unseen := sum(not isinstance(part, str) and not self._can_show(part) for part in prompt.parts):
            return (
                f"{self._checkpoint.model} cannot take {unseen} of the media; it read their captions and transcripts.",
            )
        return ()

    def _can_show(self, part: object) -> bool:
        return isinstance(part, Picture) and self._has_vision

    def _encode(self, prompts: Sequence[Prompt]) -> Tensors:
        texts = [self._render(prompt) for prompt in prompts]
        pictures = [
            [Image.open(io.BytesIO(part.jpeg)) for part in prompt.parts if isinstance(part, Picture)]
            for prompt in prompts
        ]
        options = {"padding": True, "return_tensors": "pt", "add_special_tokens": not self._processor.chat_template}
        if self._has_vision and any(pictures):
            return dict(self._processor(text=texts, images=pictures, **options))
        return dict(self._tokenizer(texts, verbose=False, **options))

    def _render(self, prompt: Prompt) -> str:
        """Instructions go into the user's turn: small models' templates often have no system role."""
        content = [
            {"type": "text", "text": self._as_text(part)} if isinstance(part, str) else {"type": "image"}
            for part in (*filter(None, [prompt.system]), *prompt.parts)
            if isinstance(part, str) or self._can_show(part)
        ]
        text = "\n".join(part["text"] for part in content if "text" in part)
        if not self._processor.chat_template:
            return text
        messages = [{"role": "user", "content": content if self._has_vision else text}]
        return str(self._processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def _as_text(self, text: str) -> str:
        """Break up anything that the tokenizer would take for a control token, such as `<image>`."""
        return self._control_tokens.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def _replies(self, form: Prompt, model: Any, batch: Tensors) -> list[Reply]:
        limit, banned = 1 if form.choices else form.max_tokens, self._first_tokens(form.refusal)
        stops = torch.tensor(model.generation_config.eos_token_id).flatten().tolist()
        output = model.generate(
            **batch,
            max_new_tokens=limit,
            do_sample=False,
            pad_token_id=self._tokenizer.pad_token_id,
            begin_suppress_tokens=banned or None,
            output_logits=True,
            return_dict_in_generate=True,
        )
        logits = torch.stack(output.logits, dim=1)
        decoded = zip(output.sequences[:, -logits.shape[1] :].tolist(), logits, strict=True)
        if form.choices:
            return [self._choice_reply(form.choices, rows[0].float()) for _, rows in decoded]
        return [self._free_reply(tokens, rows.float(), stops, banned) for tokens, rows in decoded]

    def _choice_reply(self, choices: tuple[str, ...], logits: torch.Tensor) -> Reply:
        """Each choice is weighed by its first token."""
        chances = torch.stack([logits[self._first_tokens(one)].logsumexp(dim=0) for one in choices]).softmax(dim=0)
        return Reply(choices[int(chances.argmax())], float(chances.max()))

    def _free_reply(self, tokens: list[int], logits: torch.Tensor, stops: list[int], banned: list[int]) -> Reply:
        """Its confidence is the probability of the whole reply, and its doubt that of a banned first token."""
        length = next((at for at, token in enumerate(tokens) if token in stops), len(tokens))
        text = strip_reasoning(self._tokenizer.decode(tokens[:length], skip_special_tokens=True)).strip()
        doubt = float(logits[0].softmax(dim=0)[banned].sum()) if banned else None
        logits[0, banned] = -torch.inf
        confidence = float(logits[: length + 1].log_softmax(dim=-1).amax(dim=-1).sum().exp())
        return Reply(text, confidence, finished=length < len(tokens), doubt=doubt)

    def _first_tokens(self, reply: str) -> list[int]:
        """Return a reply's possible first tokens: in either case, with or without a space before it."""
        spellings = [space + word for space in ("", " ") for word in (reply, reply.capitalize()) if word]
        tokens = [token for word in spellings for token in self._tokenizer.encode(word, add_special_tokens=False)[:1]]
        return sorted(set(tokens))

    @cached_property
    def _runner(self) -> Runner:
        placement = place(self._device, self._precision, has_int8=not self._has_vision)
        if self._on_cpu and self._config.is_encoder_decoder:  # a step of decoding costs little more for 16 than for 1
            return Runner(self._load, placement, self._batch_size or 16, _BATCH_TOKENS)
        return Runner(self._load, placement, self._batch_size or (4 if self._on_cpu else 32))

    @property
    def _has_vision(self) -> bool:
        return hasattr(self._config, "vision_config")

    @cached_property
    def _processor(self) -> Any:
        processor = self._checkpoint.load("AutoProcessor" if self._has_vision else "AutoTokenizer")
        if hasattr(getattr(processor, "image_processor", None), "do_image_splitting"):
            processor.image_processor.do_image_splitting = self._tiling
        return processor

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._processor.tokenizer if self._has_vision else self._processor
        tokenizer.padding_side = "right" if self._config.is_encoder_decoder else "left"
        tokenizer.clean_up_tokenization_spaces = False
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    @cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        tokens = [token for token in self._tokenizer.get_added_vocab() if len(token.strip()) > 1]
        return re.compile("|".join(map(re.escape, tokens)) or "(?!)")

    def _load(self, dtype: torch.dtype) -> Any:
        text_only = "AutoModelForSeq2SeqLM" if self._config.is_encoder_decoder else "AutoModelForCausalLM"
        if not self._runner.placement.int8:
            class_name = "AutoModelForImageTextToText" if self._has_vision else text_only
            return self._checkpoint.load_model(class_name, dtype=dtype)
        as_saved = self._checkpoint.load_model(text_only, dtype="auto")  # mapped from the disk, not copied
        return converted(as_saved, self._checkpoint, TextRecipe(self._tokenizer)).float()


def _form(prompt: Prompt) -> Prompt:
    """What the prompts of one batch must share."""
    return replace(prompt, parts=(), system="")


def _length(prompt: Prompt) -> int:
    """Roughly, in tokens."""
    return sum(len(part) for part in prompt.parts if isinstance(part, str)) // 4
