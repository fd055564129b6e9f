"""The `check` command."""

import asyncio
import gzip
import json
import subprocess
import tomllib

import pytest

from tests.support.builders.log_lines import (
    SampleRequest,
    build_line,
)
from tests.support.servers.processes import COMMAND


def run_check(*arguments, text=""):
    command = [COMMAND, "check", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def test_json_output_has_one_object_per_line():
    text = f"{build_line()}\n\n{build_line(target='/a.css')}\n{build_line(second=5)}\njunk"
    result = run_check("-", "--json", "--since", "2000-01-01", text=text)
    view, asset, rejected = map(json.loads, result.stdout.splitlines())
    assert view == view | {
        "verdict": "page_view",
        "client": SampleRequest().client,
        "page": "/shop/tents",
    }
    assert (asset["line"], asset["verdict"], asset["reason"]) == (3, "skipped", "asset")
    assert (rejected["line"], rejected["verdict"], rejected["time"]) == (5, "rejected", None)


def test_report_marks_mismatch_column_and_suggests_groups():
    malformed = build_line().replace(" 200 ", " \x1b[2J\x07\x9b2JOK ")
    lines = [
        build_line(client=f"192.0.2.{index}", target=f"/product/{index}") for index in range(9)
    ]
    text = "\n".join([*lines, malformed])
    result = run_check("-", text=text)
    assert result.returncode == 0
    assert "Format: combined (9 lines)" in result.stdout
    assert "Page views: 9 (90.0%)" in result.stdout
    *_, expectation, excerpt, caret = result.stdout[: result.stdout.index("^") + 1].splitlines()
    assert "-:10: expected ` $status`" in expectation
    assert excerpt[len(caret) - 1 :].startswith("\\x07\\xC2\\x9B2JOK")  # the parser removes ESC [2J
    assert result.stdout.replace("\n", "").isprintable()
    config = tomllib.loads(result.stdout[result.stdout.index("[pages]") :])
    assert config == {"pages": {"groups": ["/product/:id"]}}


def test_report_suggests_no_group_for_embedded_images():
    lines = []
    for visitor in range(40):
        client, page = f"192.0.2.{visitor}", f"/product/{visitor}"
        lines.append(build_line(client=client, target=page))
        lines += [
            build_line(
                client=client,
                target=f"/image/{visitor}{index}",
                referrer=f"https://shop.example{page}",
            )
            for index in range(8)
        ]
    report = run_check("-", text="\n".join(lines)).stdout
    assert "Embedded requests among the page views above" in report
    assert tomllib.loads(report[report.index("[pages]") :])["pages"]["groups"] == ["/product/:id"]


def test_check_fails_if_almost_all_lines_are_rejected():
    result = run_check("-", text="junk\n" * 20)
    assert result.returncode == 1
    assert "20 of 20 lines were rejected" in result.stderr


@pytest.mark.parametrize(
    ("encode", "expected"),
    [
        (gzip.compress, "Page views: 1 "),
        (lambda data: b"PK\3\4" + data, "a zip archive"),
        (lambda text: text.decode().encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_file_encoding_is_detected_from_content(tmp_path, encode, expected):
    (tmp_path / "access.log.1").write_bytes(encode(build_line().encode()))
    result = run_check(tmp_path / "access.log.1")
    assert expected in result.stdout + result.stderr


@pytest.mark.kafka
async def test_kafka_topic_is_sampled(kafka, tmp_path):
    topic = await kafka.create_topic(partition_count=2)
    await kafka.send_messages(topic, [build_line().encode()] * 30)
    config = tmp_path / "config.toml"
    config.write_text(f'[kafka]\nbootstrap_servers = "{kafka.address}"\ntopic = "{topic}"\n')
    result = await asyncio.to_thread(run_check, "-c", config, "--messages", "10")
    assert "Page views: 10 (100.0%)" in result.stdout, result.stderr
