"""Small chat templates of our own. Each treats thinking as one family of models does."""

from jinja2 import Template

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
HEADER = "<|im_start|>assistant\n"
EMPTY_BLOCK = "<think>\n\n</think>\n\n"


def template(after="", before=""):
    return before + TURNS + "{% if add_generation_prompt %}" + HEADER + after + "{% endif %}"


def unless_system(text):
    return "{% if messages[0].role != 'system' %}" + text + "{% endif %}"


TEMPLATES = {
    "plain": template(),
    "plain, with a sibling's leftovers": template().replace("m.content", "m.content.split('</think>')[-1]")
    + "{# <think> #}",
    "always open": template("<think>\n"),
    "open, with a switch": template(
        "{% if enable_thinking is false %}" + EMPTY_BLOCK + "{% else %}<think>\n{% endif %}"
    ),
    "open, with a bare closer": template("{{ '</think>' if enable_thinking is false else '<think>' }}"),
    "opens itself, with a switch": template("{% if enable_thinking is false %}" + EMPTY_BLOCK + "{% endif %}"),
    "opens itself": template(before=unless_system("Reason in <think> and </think>.")),
    "brackets": template(before=unless_system("Draft in [THINK] and [/THINK].")),
    "budget": template("{% if thinking_budget == 0 %}<seed:think>None.</seed:think>{% endif %}"),
    "named in the source": "{% set opener = '<seed:think>' %}" + template(),
    "closed, with a switch": template("{% if enable_thinking %}<think>\n{% else %}" + EMPTY_BLOCK + "{% endif %}"),
    "always closed": template(EMPTY_BLOCK),
    "channel": template(
        "{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}",
        "{% if enable_thinking %}<|think|>{% endif %}",
    ),
    "channel, never closed": template(before="{% if enable_thinking %}<|think|>{% endif %}"),
    "asked for": template(before=unless_system("{% if thinking %}Use <think></think>.{% endif %}")),
    "header": "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}",
}


def renderer(source):
    compiled = Template(source)
    return lambda messages, variables: compiled.render(messages=messages, add_generation_prompt=True, **variables)
