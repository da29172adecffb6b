"""Chat templates, beside transformers' renderer. Those in chat_templates/ imitate real families."""

import ctypes
import json
import sys
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from jinja2 import TemplateError
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

TEMPLATES = Path(__file__).parent / "chat_templates"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
TOOL = {"name": "météo", "description": 'It\'s "so"\n', "parameters": {"type": "object"}}
TOOL["parameters"] |= {"properties": {"n": {"type": "number", "description": "d"}}, "required": []}
CALL = {"type": "function", "id": "abcdefghi", "function": {"name": "f", "arguments": {"n": 1.5}}}


def turns(*contents, system=None):
    roles = ("user", "assistant")
    messages = [{"role": roles[i % 2], "content": text} for i, text in enumerate(contents)]
    return [{"role": "system", "content": system}, *messages] if system else messages


CONVERSATIONS = [
    turns("Hi"),
    turns(" {{ 1 }} {% x %}\r\n天空🙂\u3000", "\n ok <|im_end|> ", "", system="Be brief."),
    turns("a", "<think>\nhm\n</think>\n\nb", "c", "<think>\nso\n</think>\n\nd"),
    turns("a") + turns("b"),
    [
        *turns("a"),
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "20", "tool_call_id": "abcdefghi"},
    ],
]


class Span(ctypes.Structure):
    _fields_ = (("begin", c_size_t), ("end", c_size_t))


class Text(ctypes.Structure):
    _fields_ = (
        *(("text", c_void_p), ("length", c_size_t)),
        *(("answers", POINTER(Span)), ("answer_count", c_size_t)),
        *(("contents", POINTER(Span)), ("content_count", c_size_t)),
    )


class Options(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("ends", c_uint32), ("thinking", c_uint32), ("more", c_char_p))


class Renderer:
    def __init__(self, library, folder):
        self.api, self.folder = ctypes.CDLL(str(library)), folder
        self.api.anekit_diags_create.restype = c_void_p
        self.api.anekit_diags_text.restype = c_char_p
        (folder / "tokenizer_config.json").write_text(json.dumps(TOKENS))

    def call(self, name, *args):
        diags = c_void_p(self.api.anekit_diags_create())
        if getattr(self.api, name)(*args, diags) != 0:
            raise TemplateError(self.api.anekit_diags_text(diags).decode())

    def __call__(self, template, messages, prompt=True, thinking=None, **variables):
        """The text, the answers and the contents. `template` is a text or a model's folder."""
        folder = template if isinstance(template, Path) else self.folder
        if folder is self.folder:
            (folder / "chat_template.jinja").write_bytes(template.encode())
        (path := self.folder / "messages.json").write_text(json.dumps(messages))
        chat, talk, result = c_void_p(), POINTER(c_void_p * 2)(), POINTER(Text)()
        self.call("anekit_chat_template_load", bytes(folder), None, byref(chat))
        self.call("anekit_conversation_load", bytes(path), byref(talk))
        switch = {None: 0, True: 1, False: 2}[thinking]
        options = Options(24, not prompt, switch, json.dumps(variables).encode())
        given = map(c_void_p, talk[0])
        self.call("anekit_chat_render", chat, *given, byref(options), byref(result))
        out = result[0]
        text = ctypes.string_at(out.text, out.length)
        lists = (out.answers[: out.answer_count], out.contents[: out.content_count])
        return text.decode(), *([text[s.begin : s.end].decode() for s in spans] for spans in lists)


@pytest.fixture
def render(anekit, tmp_path):
    ending = "dylib" if sys.platform == "darwin" else "so"
    return Renderer(anekit.binary.parent / f"libanekit.{ending}", tmp_path)


def expected(template, messages, prompt=True, thinking=None, **variables):
    variables |= {} if thinking is None else {"enable_thinking": thinking}
    variables |= {"chat_template": template, "add_generation_prompt": prompt, **TOKENS}
    return render_jinja_template([messages], **variables)[0][0]


def outcome(function, *args, **options):
    try:
        return function(*args, **options)
    except (TemplateError, TypeError, ValueError, ZeroDivisionError):
        return None


def each_case():
    for messages in CONVERSATIONS:
        yield messages, {"prompt": False}
        yield messages, {}
        yield messages, {"thinking": False}
        yield messages, {"thinking": True, "tools": [{"type": "function", "function": TOOL}]}


@pytest.mark.parametrize("path", sorted(TEMPLATES.glob("*.jinja")), ids=lambda path: path.stem)
def test_families(render, path):
    template = path.read_text()
    assert render(template, turns("Hi"))[2] == ["Hi"]
    for messages, options in each_case():
        ours = outcome(render, template, messages, **options)
        assert (ours and ours[0]) == outcome(expected, template, messages, **options)


def test_smollm2(render):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = AutoTokenizer.from_pretrained(name)
    folder = Path(hf_hub_download(name, "tokenizer_config.json")).parent
    for messages in CONVERSATIONS:
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        assert render(folder, messages)[0] == text
    assert render(folder, turns("a", "b", "c", ""), False)[1] == ["b<|im_end|>", "<|im_end|>"]


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("thinking", ["b<|im_end|>", "<think>\nso\n</think>\n\nd<|im_end|>"]),
        ("headers", ["B<|eot_id|>", "D<|eot_id|>"]),
        ("brackets", ["B </s>", "D </s>"]),
        ("lines", ["B</s>", "D</s>"]),
        ("renaming", ["B<end_of_turn>", "D<end_of_turn>"]),
    ],
)
def test_answers(render, name, answers):
    messages = CONVERSATIONS[2] if name == "thinking" else turns("B", "B", "D", "D")
    template = (TEMPLATES / f"{name}.jinja").read_text()
    assert render(template, messages, False)[1] == answers


def test_a_tool_call_is_an_answer(render):
    answers = render((TEMPLATES / "thinking.jinja").read_text(), CONVERSATIONS[4])[1]
    assert answers == ['<call>{"name": "f", "arguments": {"n": 1.5}}</call><|im_end|>']


def test_constructs(render):
    values = {
        "s": " Él a\u00a0b\n'c' ",
        "d": {"b": [1, 2.0, None], "a": {"x": True}, "é": "🙂\x01"},
    }
    values["p"] = [{"n": "b", "v": 2}, {"n": "A", "v": 1}, {"n": "a", "v": 2}]
    for line in (TEMPLATES / "constructs.txt").read_text().splitlines():
        template = line.replace("⏎", "\n").replace("␍", "\r")
        should_fail = template.startswith("!")
        theirs = outcome(expected, template, turns("a"), **values)
        assert (theirs is None) == should_fail, line
        if should_fail:
            with pytest.raises(TemplateError, match=r"chat_template.jinja:\d+:\d+"):
                render(template, turns("a"), **values)
        else:
            assert render(template, turns("a"), **values)[0] == theirs, line
