"""What schemas and tools cost."""

import argparse
import json
from statistics import median

from serving_checks.server import ROOT, Json, serve, spread


def order_schema() -> Json:
    """The `json` workload's, with an end to its strings, so that random weights visit all of it."""
    text = (ROOT / "src" / "bench" / "data" / "order.json").read_text()
    return dict(json.loads(text.replace('"type": "string"', '"type": "string", "maxLength": 40')))


def check_masks(args: argparse.Namespace) -> None:
    """Only a request with a drafter has phases, so those come from one server and the plain step from another."""
    request = {"prompt": "The order: ", "temperature": 1, "n_predict": args.decode_tokens, "cache_prompt": False}

    def choosing_us(stats: Json) -> float:
        phases = stats["spec"]["phase_ms"]
        return float(1000 * (phases["draft"] + phases["sample"]) / (stats["generated_tokens"] - 1))

    lengths, added, steps = [], [], []
    with serve(args, "--draft", "lookup", "--fill", "off", "--phase-timing") as server:
        for seed in range(args.reps):
            masked = server.stats(request | {"seed": seed, "json_schema": order_schema()})
            lengths.append(masked["generated_tokens"])
            free = server.stats(request | {"seed": seed, "ignore_eos": True, "n_predict": lengths[-1]})
            added.append(choosing_us(masked) - choosing_us(free))
    with serve(args, "--draft", "off") as server:
        for seed, length in enumerate(lengths):
            plain = server.stats(request | {"seed": seed, "ignore_eos": True, "n_predict": length})
            steps.append(1000 * plain["decode_ms"] / (length - 1))
    print(f"masks: replies of {min(lengths)} to {max(lengths)} tokens under a schema, against free ones")
    print(f"  a plain step     {spread(steps, 'us')}")
    print(f"  the schema adds  {spread(added, 'us')} a token")
    print(f"  that is {median(added) / median(steps):.2%}")


def made_up_tool(number: int) -> Json:
    """No two have the same keys, choices or bounds."""
    parameters = {
        f"path_{number}": {"type": "string", "description": "The file to work on", "maxLength": 200 + number},
        "mode": {"enum": [f"{word}_{number}" for word in ("read", "write", "append")]},
        "limit": {"type": "integer", "minimum": 1, "maximum": 1000 + number},
        "since": {"type": "string", "format": ("date-time", "date", "uuid", "email", "uri")[number % 5]},
        "tags": {"type": "array", "items": {"type": "string", "pattern": f"^[a-z_]{{1,{number + 8}}}$"}},
    }
    schema = {"type": "object", "properties": parameters, "required": list(parameters)[:2]}
    function = {"name": f"tool_{number}", "description": "Works on a file of the project.", "parameters": schema}
    return {"type": "function", "function": function | {"strict": True}}


def check_tools(args: argparse.Namespace) -> None:
    request = {"messages": [{"role": "user", "content": "Read the notes."}], "max_tokens": 1}
    request |= {"tools": [made_up_tool(number) for number in range(30)]}
    with serve(args) as server:
        times = [server.stats(request, "/v1/chat/completions")["ttft"] for _ in range(1 + args.reps)]
    first, *later = (each["tokenize_ms"] for each in times)
    prefill = times[0]["prefill_wall_ms"]
    print(f"tools: 30 of them, in a prompt of {times[0]['num_prompt_tokens']} tokens whose prefill is {prefill:.0f} ms")
    print(f"  parse, render, encode, compile  {spread(later, 'ms')}: {median(later) / prefill:.2%}")
    print(f"  the same in the first request   {first:.1f} ms: {first / prefill:.2%}")
