"""A stand-in for the raw routes of vLLM, SGLang, llama.cpp and Ollama. Each character is a token."""

from jinja2 import Template

from support.service import Service, error

COMPLETING = ("/v1/completions", "/generate", "/completion", "/api/generate", "/v1/chat/completions")
USAGE = {"prompt_tokens": 50, "completion_tokens": 30}


def encode(text):
    return list(map(ord, text))


def decode(tokens):
    return "".join(map(chr, tokens))


def logprob(before, token):
    return -((len(before) + token) % 7) / 10


class RawService(Service):
    """`go_on(prompt)` gives the reply, and `prompts` has each text that was completed."""

    def __init__(self, oracle, template, port=0):
        super().__init__(oracle, port)
        self.template, self.prompts, self.lacks = Template(template), [], set()
        self.go_on = lambda prompt: " 2"

    def render(self, body):
        messages, variables = body["messages"], body.get("chat_template_kwargs", {})
        if "think" in body:
            variables = {"enable_thinking": bool(body["think"])}
        effort = body.get("reasoning_effort", "medium")  # vLLM renders gpt-oss from this field alone
        return self.template.render(messages=messages, add_generation_prompt=True, effort=effort, **variables)

    def aside(self, path, body):
        if path in self.lacks:
            return 404, error("Not found")
        if path == "/v1/tokenize" and "add_generation_prompt" in body:  # as SGLang does for some models
            return 400, error("add_generation_prompt is not supported")
        if path in ("/tokenize", "/v1/tokenize"):
            text = self.render(body) if "messages" in body else body.get("prompt", body.get("content"))
            return 200, {"tokens": encode(text)}
        if path in ("/detokenize", "/v1/detokenize"):
            return 200, {"prompt" if path == "/detokenize" else "text": decode(body["tokens"])}
        if path == "/apply-template":
            return 200, {"prompt": self.render(body)}
        if path == "/api/chat":
            return 200, {"_debug_info": {"rendered_template": self.render(body)}}
        if body.get("return_prompt_text"):
            return 200, {"prompt_text": self.render(body)}
        return None if path in COMPLETING[:-1] else super().aside(path, body)

    def answer(self, path, body):
        if path == "/v1/chat/completions":
            return self.reply(body)
        prompt = body["prompt"] if path == "/api/generate" else decode(body.get("prompt") or body["input_ids"])
        scores = [(logprob(prompt[:at], token), token) for at, token in enumerate(encode(prompt))]
        if "prompt_logprobs" in body:
            return {"choices": [{"prompt_logprobs": [{token: {"logprob": score}} for score, token in scores]}]}
        if "return_logprob" in body:
            return {"meta_info": {"input_token_logprobs": scores[body["logprob_start_len"] :]}}
        if "n_probs" in body:
            token = body["logit_bias"][0][0]
            return {"completion_probabilities": [{"id": token, "logprob": logprob(prompt, token)}]}
        if "top_logprobs" in body:
            likely = [{"token": letter, "logprob": logprob(prompt, ord(letter))} for letter in " 0123456789"]
            return {"logprobs": [{"top_logprobs": likely}]}
        self.prompts.append(prompt)
        text = self.go_on(prompt)
        if path == "/generate":
            return {"text": text, "meta_info": {"finish_reason": {"type": "stop"}, **USAGE}}
        if path == "/api/generate":
            return {"response": text, "done": True, "done_reason": "stop", "prompt_eval_count": 50, "eval_count": 30}
        return {"choices": [{"text": text, "finish_reason": "stop"}], "usage": USAGE}
