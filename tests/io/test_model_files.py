"""Downloads by the real huggingface-hub client, from a mock transport that serves folders."""

import hashlib
import re
import shutil
import sys
import threading
import types

import huggingface_hub as hub
import pytest
from huggingface_hub.utils import _http

from jgalign.cli.process import Stopped
from jgalign.io.encoder import read_encoder
from jgalign.io.errors import InputError
from tests.io.test_encoder import saved, sharded

NAME, FIRST, SECOND = "some/model", "1" * 40, "2" * 40


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A hub with one model. Each commit is a folder, and `sent` lists the files that were downloaded."""
    state = types.SimpleNamespace(main=FIRST, requests=0, sent=[], folder=tmp_path / FIRST, reachable=True)
    http = sys.modules[type(hub.get_session()).__module__.partition(".")[0]]

    def answer(request):
        state.requests += 1
        if not state.reachable:
            raise http.ConnectError("no network")
        found = re.search(rf"{NAME}(?:/(revision|resolve|tree)/(\w+)/?(.*))?", request.url.path)
        if not found:
            return http.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        commit = state.main if found[2] in (None, "main") else found[2]
        files = {path.name: path.read_bytes() for path in (tmp_path / commit).iterdir()}
        tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if found[1] == "tree":
            return http.Response(
                200,
                json=[{"type": "file", "path": name, "size": len(files[name]), "oid": tags[name]} for name in files],
            )
        if found[1] != "resolve":
            return http.Response(200, json={"id": NAME, "sha": commit, "siblings": [{"rfilename": n} for n in files]})
        if (name := found[3]) not in files:
            return http.Response(404, headers={"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})
        state.sent += [name] * (request.method == "GET")
        return http.Response(200, headers={"X-Repo-Commit": commit, "ETag": tags[name]}, content=files[name])

    state.folder.mkdir()
    saved(state.folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", False)
    hub.set_client_factory(lambda: http.Client(transport=http.MockTransport(answer)))
    yield state
    hub.set_client_factory(_http.default_client_factory)


def test_a_download_is_announced_first_shows_progress_and_happens_once(server, capsys):
    saved(server.folder, max_positions=100_000)
    said, steps = [], []
    for server.reachable in (True, True, False):
        read_encoder(NAME, announce=lambda _: said.append(server.requests), progress=lambda *step: steps.append(step))
    assert (said, server.sent) == ([0], ["config.json", "tokenizer.json", "model.safetensors"])
    assert steps[-1] == ("downloading model.safetensors, in MB", 3, 3)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("config", "layer"), [({"model_type": "t5"}, None), ({"is_decoder": True}, None), ({}, 4)])
def test_a_model_that_cannot_run_is_refused_by_its_config_alone(server, config, layer):
    saved(server.folder, **config)
    with pytest.raises(InputError):
        read_encoder(NAME, layer)
    assert server.sent == ["config.json"]


def test_the_shards_of_layers_that_do_not_run_are_not_downloaded(server):
    sharded(server.folder)
    read_encoder(NAME, 2)
    assert {name for name in server.sent if name.startswith("part")} == {"part-0.safetensors", "part-1.safetensors"}


def test_an_interrupt_ends_a_download_and_the_next_run_completes_it(server):
    def interrupt(stage, *_):
        if "safetensors" in stage:
            # Only the main thread gets signals.
            assert threading.current_thread() is threading.main_thread()
            raise Stopped(2)

    with pytest.raises(Stopped):
        read_encoder(NAME, progress=interrupt)
    assert read_encoder(NAME).revision == FIRST


def test_a_saved_model_keeps_to_its_commit_and_says_what_it_downloads(server, run, tmp_path):
    (tmp_path / "text").write_text("ab cd ||| ba dc\n")
    status, links, said = run("links", "text", "--encoder", NAME, "--save", "m.npz", "--quiet")
    assert (status, said) == (0, f"jgalign: downloading {NAME} from Hugging Face\n")
    server.main, before = SECOND, server.requests
    (tmp_path / SECOND).mkdir()
    saved(tmp_path / SECOND, seed=100)
    load = "links", "text", "--load", "m.npz", "--quiet"
    assert (*run(*load), server.requests) == (0, links, "", before)
    shutil.rmtree(tmp_path / "cache")
    assert run(*load) == (
        0,
        links,
        f"jgalign: m.npz was trained with an encoder; downloading {NAME} from Hugging Face\n",
    )
    assert run(*load, "--encoder", FIRST) == (0, links, "")
    status, output, said = run(*load, "--encoder", SECOND)
    assert (status, output, f"other encoder weights, those of {NAME} at commit {FIRST}" in said) == (2, "", True)
