import pytest

from cotlab import Request
from cotlab.errors import ModelError
from cotlab.models.placement import check_system, place
from support.templates import EMPTY_BLOCK, TEMPLATES, renderer

# What stands between the header of the model's turn and the prefill: with thinking on, off, and which is the default.
EXPECTED = {
    "plain": (None, "", False),
    "plain, with a sibling's leftovers": (None, "", False),
    "always open": ("<think>\n", None, True),
    "open, with a switch": ("<think>\n", EMPTY_BLOCK, True),
    "open, with a bare closer": ("<think>", "</think>", True),
    "opens itself, with a switch": ("<think>\n", EMPTY_BLOCK, True),
    "opens itself": ("<think>\n", EMPTY_BLOCK, True),
    "brackets": ("[THINK]", "[THINK][/THINK]", True),
    "budget": ("<seed:think>", "<seed:think>None.</seed:think>", True),
    "named in the source": ("<seed:think>", "<seed:think></seed:think>", True),
    "closed, with a switch": ("<think>\n", EMPTY_BLOCK, False),
    "always closed": (None, EMPTY_BLOCK, False),
    "channel": ("<|channel>thought\n", "<|channel>thought\n<channel|>", False),
    "channel, never closed": ("<|channel>thought\n", "", False),
    "asked for": ("<think>\n", "", False),
    "header": ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>", True),
}


def placed(family, request):
    render = renderer(TEMPLATES[family])
    placement = place(render, request.thinking, "the model", TEMPLATES[family])
    return placement, placement.text(render(request.messages(), placement.variables), request.prefill)


@pytest.mark.parametrize("thinking", [True, False, None])
@pytest.mark.parametrize("family", TEMPLATES)
def test_the_prefill_lands_where_the_mode_says(family, thinking):
    on, off, default = EXPECTED[family]
    thinks = default if thinking is None else thinking
    between = on if thinks else off
    for extras in ({}, {"system": "Be brief.", "examples": [("Is <think> a tag?", "Yes.")]}):
        request = Request("What closes </think>?", " So,\n", thinking=thinking, **extras)
        if between is None:
            with pytest.raises(ModelError, match=r"^the model .*Leave thinking unset\.$"):
                placed(family, request)
            continue
        placement, text = placed(family, request)
        assert text.rpartition("assistant")[2].removeprefix("\n") == between + " So,\n"
        assert placement.mode.thinks == placement.starts_inside(request.prefill) == thinks
        assert (placement.mode.open_block and placement.mode.open_block.opener) == (on.strip() if thinks else None)


def test_a_switch_that_acts_before_the_users_turn_is_set():
    for family, sign in [("channel", "<|think|>"), ("asked for", "Use <think>")]:
        assert placed(family, Request("Hi", thinking=True))[1].startswith(sign)
        assert sign not in placed(family, Request("Hi", thinking=False))[1]


def test_a_prefill_may_open_or_close_the_block_itself():
    placement, text = placed("opens itself, with a switch", Request("Hi", "<think>\nSo"))
    assert text.count("<think>") == 1 and placement.starts_inside("<think>\nSo")
    assert not placement.starts_inside("So\n</think>\n")


def test_a_dropped_system_message_is_refused():
    check_system(renderer(TEMPLATES["plain"]), {}, "the model")
    with pytest.raises(ModelError, match="drops the system message"):
        check_system(renderer("{{ messages[-1].content }}"), {}, "the model")
