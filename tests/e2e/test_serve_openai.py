"""The official OpenAI client, against the real binary and a real model."""

import json

import openai
import pytest
from harness import paceline
from serving import Server, at_once

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client's view of /v1/completions

QUESTION = "What is the capital of France?"
ASK = {"model": "any", "messages": [{"role": "user", "content": QUESTION}], "temperature": 0, "max_tokens": 16}


@pytest.fixture(scope="module")
def client(chat_model):
    with (
        Server(chat_model, "-a", "smol", "--api-key", "secret", "-c", 512, "--draft", "off") as server,
        openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="secret", max_retries=0) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def answer(client):
    return client.chat.completions.create(**ASK, logprobs=True, top_logprobs=2)


def test_chat_answers_as_the_library_does(answer, chat_model):
    choice = answer.choices[0]
    assert "Paris" in choice.message.content
    run = json.loads(paceline("run", "-m", chat_model, "-t", 1, "--temp", 0, "-n", 16, "--json", QUESTION).stdout)
    assert choice.message.content == run["text"]
    assert [entry.logprob for entry in choice.logprobs.content] == run["logprobs"]
    assert answer.usage.completion_tokens == len(run["tokens"])


def test_the_streaming_helper_rebuilds_the_same_reply(client, answer):
    options = {"logprobs": True, "top_logprobs": 2, "stream_options": {"include_usage": True}}
    with client.chat.completions.stream(**ASK, **options) as stream:
        for _ in stream:
            pass
        streamed = stream.current_completion_snapshot
    assert streamed.choices[0].message.content == answer.choices[0].message.content
    assert streamed.choices[0].logprobs.content == answer.choices[0].logprobs.content
    assert streamed.usage.prompt_tokens_details.cached_tokens == answer.usage.prompt_tokens - 1


def test_a_second_turn_reuses_the_first(client, answer):
    turns = [
        *ASK["messages"],
        answer.choices[0].message,
        {"role": "user", "content": [{"type": "text", "text": "Why?"}]},
    ]
    second = client.chat.completions.create(**ASK | {"messages": turns, "max_tokens": 2})
    assert second.usage.prompt_tokens_details.cached_tokens >= answer.usage.total_tokens - 1


def test_seeded_requests_are_the_same_alone_and_together(client):
    def ask(seed):
        reply = client.chat.completions.create(**ASK | {"temperature": 1.5, "max_tokens": 6}, seed=seed, logprobs=True)
        return reply.choices[0]

    assert at_once(ask, range(3)) == [ask(seed) for seed in range(3)]


def test_completions(client):
    request = {"model": "any", "prompt": "1, 2, 3, 4,", "temperature": 0, "max_tokens": 12, "stop": " 7"}
    choice = client.completions.create(**request, echo=True, logprobs=1).choices[0]
    assert (choice.text, choice.finish_reason) == ("1, 2, 3, 4, 5, 6,", "stop")
    assert choice.logprobs.token_logprobs[0] is None
    assert "".join(chunk.choices[0].text for chunk in client.completions.create(**request, stream=True)) == " 5, 6,"


def test_models(client):
    assert [model.id for model in client.models.list()] == [client.models.retrieve("smol").id] == ["smol"]


def test_refusals_raise_the_clients_own_errors(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.BadRequestError) as refused:
        client.completions.create(model="any", prompt="word " * 600, stream=True)
    assert refused.value.code == "context_length_exceeded"
