import json


def test_the_text_gives_evidence_and_the_path(run, simd):
    text = run("engines").stdout
    assert text.count("evidence") == 4
    assert "No engine has been checked against a board" in text
    assert f"Code path: {simd}" in text


def test_the_json_keys(run):
    document = json.loads(run("engines", "--json").stdout)
    assert list(document) == ["version", "simd", "simd_available", "engines", "plugins", "warnings"]
    npu = document["engines"][1]
    assert list(npu) == ["name", "summary", "modes", "types", "limits", "options", "evidence"]
    assert npu["modes"] == {"bilinear": ["zeros", "border"]}
    assert list(npu["options"]["cores"]) == ["values", "default", "help"]
    assert list(document["plugins"][0]) == ["name", "summary", "installed"]


def test_a_path_that_does_not_exist(run, monkeypatch):
    monkeypatch.setenv("WARPCLI_SIMD", "avx")
    assert "Did you mean 'avx2'" in run("engines", code=2).stderr
