#!/usr/bin/env python3
"""A task of one's own for `assay rl`: find a number from hints of higher and lower.

assay rl --model HuggingFaceTB/SmolLM2-135M-Instruct --env-command examples/higher-lower.py
"""

import json
import random
import re
import sys

MOST_GUESSES = 5
RULES = "I am thinking of a number from 1 to 20. Guess it, and answer with just a number."


def answer(request: dict) -> dict:
    secret = random.Random(f"{request['seed']} {request['task']}").randint(1, 20)
    replies = [item["content"] for item in request["messages"] if item["role"] == "assistant"]
    if not replies:
        return {"messages": [{"role": "user", "content": RULES}]}
    number = re.search(r"\d{1,3}", replies[-1])
    if number is None:
        return {"reward": -0.5, "success": False}
    if int(number[0]) == secret:
        return {"reward": 1 + 1 / len(replies), "success": True}
    if request["must_end"] or len(replies) == MOST_GUESSES:
        return {"reward": 0, "success": False}
    hint = "Higher." if int(number[0]) < secret else "Lower."
    return {"messages": [{"role": "user", "content": hint}]}


for line in sys.stdin:
    print(json.dumps(answer(json.loads(line))), flush=True)
