"""Advice is about what the logs show, comes largest first, and names the setting."""

import json
from datetime import datetime

import pytest
from pytest import approx

from attncompress.history.text import estimate_tokens
from attncompress.settings import load_settings
from attncompress.spend.what_if import WhatIf
from attncompress.store import open_store
from attncompress.store.base import Tally
from tests.logs.clients import write
from tests.spend.logs import PREFIX, READ, STEP, WRITE, run, session, spend
from tests.spend.test_command import rollout

SECRET = "ghp_" + "a1" * 18
GLAZE = "- glaze: Mix a glaze.\n- thin: with water\n"
SKILLS = {
    "type": "skill_listing",
    "content": f"{GLAZE}- fire: Heat it.\n- dry\n- clay:dig: Dig.\n- clay:wedge: Wedge.\n- wheel:spin: Spin.",
    "names": ["glaze", "fire", "dry", "clay:dig", "clay:wedge", "wheel:spin"],
}


def opened_with(entries, *attachments, before=1):
    """The entries, with attachments in front of the one at the index `before`."""
    parent = entries[before]["parentUuid"]
    added = []
    for number, attachment in enumerate(attachments):
        uuid = f"{entries[before]['uuid']}-attached-{number}"
        added.append({"type": "attachment", "uuid": uuid, "parentUuid": parent, "attachment": attachment})
        parent = uuid
    return [*entries[:before], *added, entries[before] | {"parentUuid": parent}, *entries[before + 1 :]]


def calling(tool, name="b", cwd="/work/other", **arguments):
    entries = session(name, requests=1, cwd=cwd)
    entries[1]["message"]["content"][0] |= {"name": tool, "input": arguments}
    return entries


def tips(found, words):
    return [tip for tip in found["advice"] if words in tip["action"]]


def costs(found, words):
    return {item["name"]: item["usd"] for tip in tips(found, words) for item in tip["items"]}


@pytest.mark.parametrize(("misses", "price"), [({}, WRITE + 3 * READ), ({2: 900}, 2 * WRITE + 2 * READ)])
def test_an_unused_skill_costs_its_text_in_each_request(tmp_path, misses, price):
    found = spend(write(tmp_path / "a.jsonl", opened_with(session(misses=misses), SKILLS, SKILLS)))
    assert costs(found, "unused skill")["glaze"] == approx(estimate_tokens(GLAZE) * price)
    [tip] = tips(found, "unused skill")
    assert json.loads(tip["setting"]) == {
        "skillOverrides": dict.fromkeys(["glaze", "fire", "dry"], "user-invocable-only")
    }
    assert not tips(found, "Trim the prefix")


def test_what_any_log_used_is_not_advised_against(tmp_path):
    agents = {"type": "agent_listing_delta", "addedTypes": ["potter", "critic"], "addedLines": ["- potter", "- critic"]}
    write(tmp_path / "a.jsonl", opened_with(session(), SKILLS, agents))
    typed = calling("Skill", skill="clay:dig")
    typed[0]["message"]["content"] = "<command-name>/fire</command-name>"
    write(tmp_path / "b.jsonl", typed)
    write(tmp_path / "c.jsonl", calling("Agent", "c", subagent_type="potter"))
    found = spend(tmp_path, "--project", "kiln")
    assert list(costs(found, "unused skill")) == ["glaze", "dry"]
    assert list(costs(found, "unused subagent")) == ["critic"]
    assert [tip["setting"] for tip in tips(found, "unused plugin")] == ["claude plugin disable wheel"]


def test_a_server_goes_whole_only_if_nothing_of_it_was_used(tmp_path):
    names = ["mcp__my_wiki__find", "mcp__mail__send", "mcp__shop__buy", "mcp__shop__sell"]
    deferred = {"type": "deferred_tools_delta", "addedNames": names, "addedLines": names}
    notes = {"type": "mcp_instructions_delta", "addedNames": ["my.wiki"], "addedBlocks": ["## my.wiki\nRead it."]}
    defined = {"type": "prompt_snapshot", "tools": [{"name": name} for name in ("Edit", "Workflow")]}
    write(tmp_path / "a.jsonl", opened_with(session(), deferred, notes, defined))
    write(tmp_path / "b.jsonl", calling("mcp__shop__buy"))
    found = spend(tmp_path)
    assert json.loads(tips(found, "MCP server")[0]["setting"]) == {
        "deniedMcpServers": [{"serverName": "my.wiki"}],
        "permissions": {"deny": ["mcp__mail"]},
    }
    assert costs(found, "unused tool").keys() == {"Workflow", "mcp__shop__sell"}


def test_a_hook_pays_from_when_the_model_saw_it_and_its_arguments_stay_out(tmp_path):
    text = "Mind the heat. " * 50
    ran = {"type": "hook_success", "hookEvent": "PostToolUse", "command": f"sh ~/hooks/heat.sh hunter2 {SECRET}"}
    unseen = ran | {"content": text, "command": "date"}
    printed = ran | {"stdout": json.dumps({"hookSpecificOutput": {"additionalContext": text}})}
    seen = {"type": "hook_additional_context", "hookEvent": "PostToolUse", "content": [text]}
    found = spend(write(tmp_path / "a.jsonl", opened_with(session(), unseen, printed, seen, before=5)))
    assert costs(found, "hook") == {"PostToolUse: heat.sh": approx(estimate_tokens(text) * (WRITE + READ))}
    assert "hunter2" not in json.dumps(found) and SECRET not in json.dumps(found)


def test_odd_attachments_are_passed_over(tmp_path):
    kinds = ("skill_listing", "agent_listing_delta", "prompt_snapshot", "hook_success", "hook_additional_context")
    fields = ("content", "names", "addedTypes", "addedLines", "tools", "stdout")
    odd = [{"type": kind} | dict.fromkeys(fields, value) for kind in kinds for value in (None, 7, "[", [[]], {})]
    assert spend(write(tmp_path / "a.jsonl", opened_with(session(), None, *odd)))["requests"] == 4


def test_a_name_stays_text_in_a_command_and_on_the_page(tmp_path):
    listing = {"type": "skill_listing", "content": f"- $(reboot)<img>\x1b:x: A.\n- {SECRET}: B."}
    path = write(tmp_path / "a.jsonl", opened_with(session(), listing))
    page = tmp_path / "a.html"
    shown = run(path, "--by", "advice", "--page", page, "--sample", 0).stdout
    assert r"claude plugin disable '$(reboot)<img>\x1b'" in shown
    assert not any(text in page.read_text() for text in ("<img", "\x1b", SECRET))
    assert SECRET not in shown


def test_a_model_switch_is_worth_its_miss(tmp_path):
    found = spend(write(tmp_path / "a.jsonl", session(misses={3: 10}, models={3: "claude-sonnet-4-20250514"})))
    assert tips(found, "Switch models")[0]["saved_usd"] == approx((PREFIX + 2 * STEP) * (WRITE - READ))


def test_caching_is_worth_what_the_same_session_costs_less_with_it(tmp_path):
    cached = spend(write(tmp_path / "a.jsonl", session()))
    entries = session()
    for number, reply in enumerate(entries[1::2]):
        reply["message"]["usage"] = {"input_tokens": PREFIX + number * STEP, "output_tokens": 100}
    uncached = spend(write(tmp_path / "a.jsonl", entries))
    assert uncached["advice"][0]["setting"] == "unset DISABLE_PROMPT_CACHING"
    assert uncached["advice"][0]["saved_usd"] == approx(uncached["total_usd"] - cached["total_usd"])
    assert not tips(cached, "caching on")


def test_the_dearest_command_gets_an_instruction(tmp_path):
    found = spend(write(tmp_path / "a.jsonl", session()))
    [tip] = tips(found, "output of git diff")
    assert tip["saved_usd"] == approx(found["tool_output"]["Bash: git diff"] / 2)
    assert (tip["where"], "--stat" in tip["setting"]) == ("CLAUDE.md", True)


@pytest.mark.parametrize(("saved_usd", "places"), [(9, [0]), (0.01, [2]), (0, []), (-0.02, [])])
def test_our_own_advice_takes_its_place_by_size(tmp_path, monkeypatch, saved_usd, places):
    auto = WhatIf(saved_usd=saved_usd, replayed=1, conversations=1)
    monkeypatch.setattr("attncompress.cli.spend.what_if", lambda *_, **__: auto)
    path = write(tmp_path / "a.jsonl", session(misses={3: 7200}))
    advice = spend(path, sample=1)["advice"]
    assert [place for place, tip in enumerate(advice) if tip["setting"] == "attncompress wrap claude"] == places
    assert advice == sorted(advice, key=lambda tip: -tip["saved_usd"])
    assert ("would have cost $0.02 more" in run(path).stdout) == (saved_usd < 0)


def test_advice_that_does_not_fit_is_counted_and_can_be_listed(tmp_path):
    path = write(tmp_path / "a.jsonl", opened_with(session(misses={2: 900, 3: 7200}), SKILLS))
    advice = spend(path)["advice"]
    overview = run(path, "--sample", 0, COLUMNS="80", LINES="24").stdout
    hidden = sum(tip["action"] not in overview for tip in advice)
    assert hidden and f"with {hidden} more" in overview
    whole = " ".join(run(path, "--sample", 0, "--by", "advice").stdout.split())
    assert all(tip["setting"] in whole and tip["caveat"] in whole for tip in advice)


def count_in_store(conversation, counts):
    store = open_store(load_settings())
    store.add_to_tally("", Tally(str(datetime.now().date()), conversation, counts))
    store.close()


@pytest.mark.parametrize(("shadow_requests", "is_compressed"), [(0, True), (4, False)])
def test_a_session_that_the_proxy_compressed_is_not_replayed(tmp_path, shadow_requests, is_compressed):
    count_in_store("one", {"session:a": 1, "requests": 4, "shadow_requests": shadow_requests})
    path = write(tmp_path / "a.jsonl", session())
    found = spend(path, sample=1)
    assert (found["sessions"][0]["compressed"], found["auto"] is None) == (is_compressed, is_compressed)
    assert ("Already compressed" in run(path).stdout) == is_compressed


def test_our_tool_in_a_log_shows_that_its_session_was_compressed(tmp_path):
    defined = {"type": "prompt_snapshot", "tools": [{"name": "mcp__attncompress__expand"}]}
    write(tmp_path / "a.jsonl", opened_with(session(), defined))
    write(tmp_path / "b.jsonl", session("b"))
    found = spend(tmp_path, sample=5)
    assert found["auto"]["conversations"] == 1
    assert not tips(found, "unused")


def test_the_store_names_unused_servers_that_the_log_does_not(tmp_path):
    lines = [line | {"timestamp": datetime.now().isoformat()} for line in rollout("a", 1)]
    defined = {"defined:mcp__mail.send": 0.25, "defined:mcp__shop.buy": 1, "defined:mcp__shop.sell": 1}
    count_in_store("one", {"session:a": 1, **defined})
    count_in_store("other", {"session:elsewhere": 1, "called:buy": 1, **defined})
    [tip] = tips(spend(write(tmp_path / "a.jsonl", lines)), "MCP server")
    assert (tip["setting"], tip["saved_usd"]) == ("enabled = false under [mcp_servers.mail]", 0.25)


def test_a_broken_store_is_named_and_none_is_created(tmp_path):
    path = write(tmp_path / "a.jsonl", session())
    assert not spend(path)["skipped"] and not (tmp_path / "store.db").exists()
    assert "the proxy's store" in spend(path, ATTNCOMPRESS_STORE="nosuch://store")["skipped"][0]


def test_a_key_of_a_configuration_file_comes_with_that_file(tmp_path):
    found = spend(write(tmp_path / "rollout-a.jsonl", rollout("a", 1, 2)))
    [tip] = tips(found, "Trim the prefix")
    assert (tip["setting"], tip["where"]) == ("mcp_servers.NAME.enabled = false", "~/.codex/config.toml")
