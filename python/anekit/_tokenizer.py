"""Text to token ids and back, and chats to the text that a model was trained on."""

import ctypes as ct
import json
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _abi as abi
from . import _convert as convert
from ._calls import AnyJob, perform, perform_here
from ._convert import Path, flag, options
from ._errors import ArgumentError
from ._handles import Handle, Native, create
from ._hub import fetch
from ._library import lib

Messages = Sequence[Mapping[str, Any]]
BRIEF_TEXT_BYTES = 1 << 18
THINKING = {None: 0, True: abi.ANEKIT_THINKING_ON, False: abi.ANEKIT_THINKING_OFF}


def c_ids(name: str, ids: object) -> Any:
    array = np.array(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a flat list of token ids")
    if array.size and not 0 <= array.min() <= array.max() < 2**31:
        raise ArgumentError(f"{name} holds a number that is no token's id")
    return (ct.c_int32 * array.size).from_buffer(array.astype(np.int32).data)


def ids_of(tokens: Native) -> list[int]:
    return list(tokens.contents.ids[: tokens.contents.count])


def text_of(struct: Any) -> str:
    """Of a struct whose `text` has a `length`, and so may hold NULs."""
    address = ct.c_void_p.from_buffer(struct, type(struct).text.offset)
    return ct.string_at(address, struct.length).decode() if struct.length else ""


def c_message(given: object) -> abi.anekit_message:
    extra = convert.mapping("each message", given)
    role, content = convert.text("a role", extra.pop("role", None)), extra.pop("content", None)
    return abi.anekit_message(
        role,
        None if content is None else convert.text("a message's content", content),
        json.dumps(extra).encode() if extra else None,
    )


class NativeTokenizer(Native):
    def __init__(self, job: AnyJob, path: pathlib.Path) -> None:
        super().__init__(lib.anekit_tokenizer_destroy)
        job(lib.anekit_tokenizer_load, bytes(path), self.out)
        self.folder = (path if path.is_dir() else path.parent).absolute()
        self.template: Native | None = None

    def find(self, token: object) -> int | None:
        spelling = convert.utf8("token", token)
        found: int = lib.anekit_tokenizer_find(self, spelling, len(spelling))
        return None if found < 0 else found

    def end_of_turn(self) -> int | None:
        """The token that ends an answer. It is known once a chat has been rendered."""
        found: int = lib.anekit_chat_stop_token(self.template, self)
        return None if found < 0 else found

    def render(
        self, messages: Messages, opens_turn: bool, thinking: bool | None, variables: object
    ) -> Native:
        items = [c_message(message) for message in convert.sequence("messages", messages)]
        chosen = options(
            abi.anekit_chat_options,
            no_generation_prompt=not flag("add_generation_prompt", opens_turn),
            thinking=convert.choice("thinking", thinking, THINKING),
            variables=None
            if variables is None
            else json.dumps(convert.mapping("variables", variables)),
        )

        def work(job: AnyJob) -> Native:
            if not self.template:
                given = lib.anekit_chat_template_destroy, bytes(self.folder), None
                self.template = create(job, lib.anekit_chat_template_load, *given)
            chat = self.template, convert.c_array(abi.anekit_message, items), len(items), chosen
            return create(job, lib.anekit_chat_render, lib.anekit_chat_text_destroy, *chat)

        return perform(work)


class Tokenizer(Handle[NativeTokenizer]):
    """A tokenizer.json, from its path, its folder or a hub name. Threads may share it."""

    def __init__(self, model: Path) -> None:
        path = pathlib.Path(os.fsdecode(convert.path("model", model)))
        is_file = os.path.isfile(path) or path.suffix == ".json"
        found = path if is_file else fetch(model, files="tokenizer")
        self._adopt(perform(lambda job: NativeTokenizer(job, found)))

    @property
    def size(self) -> int:
        """One more than the highest id."""
        return int(lib.anekit_tokenizer_size(Tokenizer._open(self)))

    def token_to_id(self, token: str) -> int | None:
        return Tokenizer._open(self).find(token)

    def encode(
        self, text: str, *, add_special: bool = False, special_as_text: bool = False
    ) -> list[int]:
        """`add_special` adds what the file puts around a text, such as "<s>". With
        `special_as_text`, "<|im_end|>" is plain text, as it should be when a stranger wrote it."""
        source = convert.utf8("text", text)
        chosen = options(
            abi.anekit_encode_options,
            add_special=flag("add_special", add_special),
            special_as_text=flag("special_as_text", special_as_text),
        )
        given = lib.anekit_tokens_destroy, Tokenizer._open(self), source, len(source), chosen
        run = perform_here if len(source) < BRIEF_TEXT_BYTES else perform
        return ids_of(run(lambda job: create(job, lib.anekit_tokenizer_encode, *given)))

    def decode(self, ids: ArrayLike, *, skip_special: bool = False) -> str:
        tokens = c_ids("ids", ids)
        chosen = options(abi.anekit_decode_options, skip_special=flag("skip_special", skip_special))
        given = lib.anekit_decoded_destroy, Tokenizer._open(self), tokens, len(tokens), chosen
        run = perform_here if len(tokens) < BRIEF_TEXT_BYTES else perform
        decoded = run(lambda job: create(job, lib.anekit_tokenizer_decode, *given))
        return text_of(decoded.contents)

    def render_chat(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = True,
        thinking: bool | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """The text of transformers' apply_chat_template. `variables` go to the template."""
        chat = Tokenizer._open(self).render(messages, add_generation_prompt, thinking, variables)
        return text_of(chat.contents)

    def encode_chat(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = True,
        thinking: bool | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """The ids of that text. A special token's spelling inside a message stays plain text."""
        native = Tokenizer._open(self)
        chat = native.render(messages, add_generation_prompt, thinking, variables)
        given = lib.anekit_chat_encode, lib.anekit_tokens_destroy, chat, native
        return ids_of(perform(lambda job: create(job, *given)))
