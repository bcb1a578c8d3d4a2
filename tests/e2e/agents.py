"""One tool-using agent for each dialect, written as a user of its official client would write it."""

import json
from dataclasses import dataclass, field

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState


@dataclass
class Turn:
    reasoning: str = ""
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    prompt_tokens: int = 0
    cached_tokens: int = 0
    generated_tokens: int = 0


def conforms(reply):
    """The clients build their objects without checking them."""
    type(reply).model_validate(reply.to_dict(warnings=False))
    return reply


class Agent:
    """`tools` are OpenAI's function objects. `ask` adds the reply to the history; `ids` are those of its calls."""

    def __init__(self, server, tools, stream=True, **extra_body):
        self.tools, self.stream, self.history, self.ids = tools, stream, [], []
        self.common = {"model": "any", "extra_body": {"temperature": 0} | extra_body}
        url = f"http://127.0.0.1:{server.port}"
        self.client = self.connect(url, api_key="none", max_retries=0, timeout=120)
        server.connections.append(self.client)

    def connect(self, url, **options):
        return openai.OpenAI(base_url=f"{url}/v1", **options)

    def say(self, text):
        self.history.append({"role": "user", "content": text})


class ChatAgent(Agent):
    def choice(self, name):
        return name if name in ("auto", "none", "required") else {"type": "function", "function": {"name": name}}

    def ask(self, choice="auto", parallel=True, max_tokens=2000):
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        request = self.common | {"messages": self.history, "tools": tools, "tool_choice": self.choice(choice)}
        request |= {"parallel_tool_calls": parallel, "max_tokens": max_tokens}
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in self.client.chat.completions.create(**request, stream=True):
                state.handle_chunk(conforms(chunk))
            reply, usage = state.current_completion_snapshot, chunk.usage
        else:
            reply = conforms(self.client.chat.completions.create(**request))
            usage = reply.usage
        message, finish = reply.choices[0].message, reply.choices[0].finish_reason
        calls = message.tool_calls or []
        assert finish == ("tool_calls" if calls else "stop") or usage.completion_tokens == max_tokens
        assert not self.stream or [call.index for call in calls] == list(range(len(calls)))
        self.history.append(message)
        self.ids = [call.id for call in calls]
        return Turn(
            getattr(message, "reasoning_content", ""),
            message.content or "",
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            usage.prompt_tokens,
            usage.prompt_tokens_details.cached_tokens,
            usage.completion_tokens,
        )

    def report(self, results):
        for id, result in zip(self.ids, results, strict=True):
            self.history.append({"role": "tool", "tool_call_id": id, "content": result})


class ResponsesAgent(Agent):
    def ask(self, choice="auto", parallel=True, max_tokens=2000):
        request = self.common | {
            "input": self.history,
            "parallel_tool_calls": parallel,
            "max_output_tokens": max_tokens,
        }
        request["tools"] = [{"type": "function"} | tool for tool in self.tools]
        request["tool_choice"] = (
            choice if choice in ("auto", "none", "required") else {"type": "function", "name": choice}
        )
        if self.stream:
            with self.client.responses.stream(**request) as stream:
                events = list(stream)
                reply = stream.get_final_response()
            assert [event.sequence_number for event in events] == list(range(len(events)))
            for index, item in enumerate(reply.output):
                deltas = [e.delta for e in events if e.type.endswith(".delta") and e.output_index == index]
                assert "".join(deltas) == (item.arguments if item.type == "function_call" else item.content[0].text)
        else:
            reply = conforms(self.client.responses.create(**request))
        assert reply.status == "completed" or reply.usage.output_tokens == max_tokens
        calls = [item for item in reply.output if item.type == "function_call"]
        self.history += reply.output
        self.ids = [call.call_id for call in calls]
        return Turn(
            "".join(item.content[0].text for item in reply.output if item.type == "reasoning"),
            reply.output_text,
            [(call.name, json.loads(call.arguments)) for call in calls],
            reply.usage.input_tokens,
            reply.usage.input_tokens_details.cached_tokens,
            reply.usage.output_tokens,
        )

    def report(self, results):
        for id, result in zip(self.ids, results, strict=True):
            self.history.append({"type": "function_call_output", "call_id": id, "output": result})


class MessagesAgent(Agent):
    def connect(self, url, **options):
        return anthropic.Anthropic(base_url=url, **options)

    def ask(self, choice="auto", parallel=True, max_tokens=2000):
        kind = {"auto": "auto", "none": "none", "required": "any"}.get(choice, "tool")
        request = self.common | {"messages": self.history}
        request["tool_choice"] = {"type": kind, "name": choice, "disable_parallel_tool_use": not parallel}
        request["tools"] = [
            {"input_schema" if key == "parameters" else key: value for key, value in tool.items()}
            for tool in self.tools
        ]
        if self.stream:
            with self.client.messages.stream(**request, max_tokens=max_tokens) as stream:
                reply = stream.get_final_message()
        else:
            reply = conforms(self.client.messages.create(**request, max_tokens=max_tokens))
        usage, calls = reply.usage, [block for block in reply.content if block.type == "tool_use"]
        prompt_tokens = self.client.messages.count_tokens(**request).input_tokens
        assert prompt_tokens == usage.input_tokens + usage.cache_read_input_tokens
        assert reply.stop_reason == ("tool_use" if calls else "end_turn") or usage.output_tokens == max_tokens
        self.history.append({"role": "assistant", "content": reply.content})
        self.ids = [call.id for call in calls]
        return Turn(
            "".join(block.thinking for block in reply.content if block.type == "thinking"),
            "".join(block.text for block in reply.content if block.type == "text"),
            [(call.name, call.input) for call in calls],
            prompt_tokens,
            usage.cache_read_input_tokens,
            usage.output_tokens,
        )

    def report(self, results):
        pairs = zip(self.ids, results, strict=True)
        self.say([{"type": "tool_result", "tool_use_id": id, "content": result} for id, result in pairs])


AGENTS = [ChatAgent, ResponsesAgent, MessagesAgent]
