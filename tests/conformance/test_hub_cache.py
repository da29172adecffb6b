"""anekit and huggingface_hub each use what the other downloaded."""

from huggingface_hub import hf_hub_download, scan_cache_dir

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMAND = ("tokenize", "--model", NAME, "--text", "Hello")


def test_both_ways(anekit, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ids = anekit(*COMMAND, env={"HF_HUB_CACHE": str(ours)}, check=True).stdout
    path = hf_hub_download(NAME, "tokenizer.json", cache_dir=ours, local_files_only=True)
    assert scan_cache_dir(ours).warnings == []
    again = hf_hub_download(NAME, "tokenizer.json", cache_dir=theirs)
    assert path.removeprefix(str(ours)) == again.removeprefix(str(theirs))
    offline = {"HF_HUB_CACHE": str(theirs), "HF_HUB_OFFLINE": "1"}
    assert anekit(*COMMAND, env=offline, check=True).stdout == ids
