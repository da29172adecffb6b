"""Hub names, against mock hubs on loopback. The token is made up."""

import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tiny_models import write_tiny_model

COMMIT = "c0ffee" * 6 + "0123"
TOKEN = "hf_made_up"


def checksum(name, data):
    if name.endswith(".safetensors"):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, code, headers, body=b""):
        self.send_response(code)
        for key, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: self.server.cut])

    def do_GET(self):
        hub, name = self.server, self.path.split("/", 5)[-1]
        hub.log.append((self.command, name, self.headers["Authorization"], self.headers["Range"]))
        if hub.refusal:
            return self.reply(hub.refusal[0], {"X-Error-Code": hub.refusal[1]})
        if name not in hub.files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit})
        data = hub.files[name]
        etag = f'"{hub.etag or checksum(name, data)}"'
        headers = {"X-Repo-Commit": hub.commit, "ETag": etag}
        if hub.store and name.endswith(".safetensors"):
            headers |= {"X-Linked-Etag": etag, "X-Linked-Size": len(data), "ETag": '"other"'}
            return self.reply(302, headers | {"Location": hub.store + self.path})
        data = data[::-1] if hub.corrupts else data
        if self.headers["Range"] and hub.has_ranges:
            first = int(self.headers["Range"][6:-1])
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
            return self.reply(206, headers, data[first:])
        return self.reply(200, headers, data)

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.reply(403, {})


class Hub(ThreadingHTTPServer):
    commit, has_ranges, corrupts = COMMIT, True, False
    cut = etag = refusal = store = None

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.log, self.url = files, [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def downloads(self):
        return sorted(name for method, name, *_ in self.log if method == "GET")


@pytest.fixture
def hub(tmp_path):
    folder = write_tiny_model(tmp_path / "source", shards=2)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    with Hub(files | {"pytorch_model.bin": b"unwanted"}) as server:
        yield server


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "home" / "hub" / "models--owner--tiny"


@pytest.fixture
def fetch(anekit, hub, tmp_path):
    """Runs a command that needs the tokenizer, or with `output` all of the model."""

    def run(model="owner/tiny", output=None, **variables):
        env = dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN_PATH"), "")
        env |= dict.fromkeys(("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"), "")
        env |= {"HF_HOME": str(tmp_path / "home"), "HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN}
        env |= {"no_proxy": "*"} | variables
        command = ("export", "-o", output) if output else ("tokenize", "--text", "a")
        return anekit(*command, "--model", model, env=env, cwd=tmp_path)

    return run


def require_refusal(result, words):
    assert result.returncode == 1
    assert words in result.stderr


def test_only_what_is_needed_comes_once_into_the_standard_layout(fetch, hub, repo):
    assert fetch().stdout == "97\n"
    assert hub.downloads() == ["config.json", "tokenizer.json"]
    assert fetch(output="m.gguf").returncode == 0
    assert hub.downloads() == sorted(set(hub.files) - {"pytorch_model.bin"})
    assert (repo / "refs" / "main").read_text() == COMMIT
    for name in hub.downloads():
        link = repo / "snapshots" / COMMIT / name
        assert str(link.readlink()) == "../../blobs/" + checksum(name, hub.files[name])
        assert link.read_bytes() == hub.files[name]
    hub.log.clear()
    assert fetch(f"owner/tiny@{COMMIT}").stdout == "97\n"
    assert hub.log == []


def test_the_token_stays_with_the_endpoint(fetch, hub, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "token").write_bytes(TOKEN.encode() + b"\r\n")
    with Hub(hub.files) as store:
        hub.store = store.url
        assert fetch(output="m.gguf", HF_TOKEN="", HUGGING_FACE_HUB_TOKEN="").returncode == 0
    assert {token for _, _, token, _ in hub.log} == {f"Bearer {TOKEN}"}
    assert [token for _, _, token, _ in store.log] == [None, None]


def test_a_broken_connection_resumes(fetch, hub):
    hub.cut = 1000
    assert fetch().stdout == "97\n"
    ranges = [part for *_, part in hub.log if part]
    assert ranges == [f"bytes={at}-" for at in range(1000, len(hub.files["tokenizer.json"]), 1000)]


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("is_damaged", [True, False])
def test_an_earlier_part_is_used_if_it_is_right(fetch, hub, repo, has_ranges, is_damaged):
    data, hub.has_ranges = hub.files["tokenizer.json"], has_ranges
    (repo / "blobs").mkdir(parents=True)
    part = repo / "blobs" / f"{checksum('', data)}.incomplete"
    part.write_bytes(b"x" * 99 if is_damaged else data[:99])
    assert fetch().stdout == "97\n"
    assert [part for *_, part in hub.log if part] == ["bytes=99-"]
    assert hub.downloads().count("tokenizer.json") == 1 + (is_damaged and has_ranges)


def test_a_wrong_checksum_leaves_nothing(fetch, hub, repo):
    hub.corrupts = True
    require_refusal(fetch(), "wrong checksum")
    assert list((repo / "blobs").iterdir()) == []


def test_the_cache_serves_without_the_hub(fetch, hub):
    require_refusal(fetch(HF_HUB_OFFLINE="1"), "downloads are off")
    assert hub.log == []
    assert fetch().returncode == 0
    hub.log.clear()
    assert fetch(HF_HUB_OFFLINE="True").stdout == "97\n"
    require_refusal(fetch(output="m.gguf", HF_HUB_OFFLINE="1"), "lacks its model.safetensors")
    assert hub.log == []
    hub.refusal = (503, "")
    result = fetch()
    assert result.stdout == "97\n"
    assert "using the cached copy" in result.stderr


def test_a_proxy_that_refuses_is_not_taken_for_the_hub(fetch, hub):
    secure = hub.url.replace("http", "https")
    result = fetch(HF_ENDPOINT=secure, https_proxy=hub.url, no_proxy="", NO_PROXY="")
    require_refusal(result, "cannot be reached")
    assert "403" in result.stderr


def test_processes_share_one_download(fetch, hub):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: fetch().stdout, range(3))) == ["97\n"] * 3
    assert hub.downloads() == ["config.json", "tokenizer.json"]


@pytest.mark.parametrize("path", ["./tiny", "../x/y", "a/b/c", "source/typo", "a--b", "a/b@../c"])
def test_a_mistyped_folder_never_reaches_the_hub(fetch, hub, path):
    require_refusal(fetch(path), "no such folder")
    assert hub.log == []


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("refusal", (401, "GatedRepo"), "accept its terms"),
        ("refusal", (401, ""), "no such folder, and the hub does not offer"),
        ("refusal", (404, "RevisionNotFound"), "no revision 'main'"),
        ("etag", "../../../outside", "no checksum"),
        ("commit", "../../../outside", "names no commit"),
    ],
)
def test_bad_replies(fetch, hub, tmp_path, setting, value, words):
    setattr(hub, setting, value)
    require_refusal(fetch(), words)
    assert not list(tmp_path.rglob("outside*"))


def test_shards_stay_in_the_cache(fetch, hub):
    index = {"weight_map": {"w": "../../outside"}}
    hub.files["model.safetensors.index.json"] = json.dumps(index).encode()
    require_refusal(fetch(output="m.gguf"), "must be a file in this folder")
