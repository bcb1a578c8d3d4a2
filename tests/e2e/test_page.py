"""The page at /, in headless Chromium."""

import json
import os
import re
import shutil

import pytest
import tiny_models
from playwright.sync_api import expect, sync_playwright
from reciting import Reciter
from serving import CHAT, COMPLETIONS, ENDLESS, HELLO, PATIENCE, Server, write_long_model, write_scripted_model
from template_oracle import their_chat

ONLY_LOOPBACK = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
MARKUP = '<img src="x" onerror="window.ran = 1"><script>window.ran = 1</script> [a](javascript:ran=1) &amp;'
CODE = "def f(x):\n\n    return '<b>' * x ** 2  # " + "a long line " * 12
ANSWER = (
    f"## Title\n{MARKUP}\n\nSome **bold**, *slanted*, `<i>` and 2 * 3 * 4.\n\n3. three\n   - inner\n4. four\n\n"
    f"```python\n{CODE}\n```\n| a | b |\n| - | - |\n| 1 | {'wide' * 30} |\n\n> quoted\n\nThe énd."
)
REASONING = "Let me <u>think</u>."
THINKING_TEMPLATE = tiny_models.CHAT_TEMPLATE + "{# <think> #}"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=ONLY_LOOPBACK)


@pytest.fixture
def visit(browser):
    """Opens a server's page. Afterwards, checks that it threw nothing and asked nobody else for anything."""
    pages, faults = [], []

    def open_page(server, **options):
        address = f"http://127.0.0.1:{server.port}/"
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    model = Reciter(tmp_path_factory.mktemp("reciter"), THINKING_TEMPLATE)
    model.learn(their_chat(THINKING_TEMPLATE, {"messages": HELLO})["text"], f"<think>{REASONING}</think>{ANSWER}")
    with Server(model.write(), "--temp", 0, "--draft-depth", 4) as server:
        yield server


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("tiny"))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def type_message(page, text):
    expect(button(page, "Send")).to_be_enabled()
    page.locator("#message").fill(text)


def say(page, text):
    """Returns the request's body and the finished reply."""
    type_message(page, text)
    replies = page.locator(".reply").count()
    with page.expect_request(re.compile("completions$")) as sent:
        button(page, "Send").click()
    expect(page.locator(".reply:not([aria-busy])")).to_have_count(replies + 1)
    return sent.value.post_data_json, page.locator(".reply").last


def kept_reply(page):
    return json.loads(page.evaluate("sessionStorage['paceline.v1.conversation']"))[-1]


def configure(page, **fields):
    button(page, "Settings").click()
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(str(value))
    button(page, "Done").click()


def test_a_reply_is_formatted_and_its_reasoning_folded(visit, reciter):
    page = visit(reciter, permissions=["clipboard-read", "clipboard-write"])
    _, reply = say(page, "Hello")
    answer = reply.locator(".content > .markdown").first
    wanted = {"h3": ["Title"], "strong": ["bold"], "em": ["slanted"], "p code": ["<i>"], "pre": [CODE]}
    wanted |= {"ol ul li": ["inner"], "ol[start='3'] > :nth-child(2)": ["four"], "th": ["a", "b"]}
    wanted |= {"blockquote p": ["quoted"], "pre .hljs-keyword": ["def", "return"], "pre .hljs-string": ["'<b>'"]}
    assert {selector: answer.locator(selector).all_text_contents() for selector in wanted} == wanted
    paragraphs = [MARKUP, "Some bold, slanted, <i> and 2 * 3 * 4.", "The énd."]
    assert answer.locator("> p").all_text_contents() == paragraphs

    expect(reply.get_by_text(REASONING)).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(reply.get_by_text(REASONING)).to_be_visible()
    for name, text in (("Copy code", CODE), ("Copy reply", ANSWER)):
        button(page, name).click()
        expect(button(page, name)).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == text


def test_no_text_becomes_html(visit, reciter, tiny):
    page = visit(reciter)
    say(page, "Hello")[1].get_by_role("switch").check()
    assert page.locator(".content .tokens").text_content() == ANSWER
    say(page, MARKUP)
    page.reload()
    expect(page.locator(".question").last).to_have_text(MARKUP)
    assert page.locator("main :is(img, script, a, u)").count() == 0 and page.evaluate("window.ran") is None
    with Server(tiny, "--alias", "<img src=x>") as server:
        expect(visit(server).locator("#model")).to_have_text("<img src=x>")


RENDER = """async (pieces) => {
  const { renderMarkdown } = await import("./page/markdown.js");
  const node = document.createElement("div");
  for (let i = 1; i <= pieces.length; i++) renderMarkdown(node, pieces.slice(0, i).join(""));
  const elements = [...node.querySelectorAll("*")];
  return {
    html: node.innerHTML,
    code: [...node.querySelectorAll("pre")].map((each) => each.textContent),
    tags: [...new Set(elements.map((each) => each.localName))],
    attributes: [...new Set(elements.flatMap((each) => each.getAttributeNames()))],
  };
}"""


def test_markdown_that_streams_ends_as_it_would_have_come_whole(visit, reciter):
    page = visit(reciter)
    text = ANSWER + "\n\n- tight\n- until\n\n- loose\n  ```c\n  int x;\n  ```\n\nA title\n===\n\n| r |\n| -: |\n| 1 |\n"
    whole = page.evaluate(RENDER, [text])
    assert whole["code"] == [CODE, "int x;"] and '<th style="text-align: right;">r' in whole["html"]
    assert page.evaluate(RENDER, list(text)) == whole
    as_written = r"\(x\) ![a](b) [c][d]"
    assert page.evaluate(RENDER, [f"{as_written}\n\n[d]: e"])["html"] == f"<p>{as_written}</p><p>[d]: e</p>"


def test_coloured_code_keeps_its_text_and_becomes_only_spans(visit, reciter):
    page = visit(reciter)
    code = f"{MARKUP} </span><span class=\"x\" onclick='1'> &lt; &#x27; & ; é\n\t{CODE}"
    languages = ["html", "js", "python", "json", "markdown", "bash", "", "constructor", '"><img/src=x>']
    shown = page.evaluate(RENDER, [f"```{language}\n{code}\n```\n" for language in languages])
    assert shown["code"] == [code] * len(languages) and "hljs-" in shown["html"]
    assert set(shown["tags"]) == {"figure", "figcaption", "button", "pre", "code", "span"}
    assert set(shown["attributes"]) == {"class", "type", "aria-label", "tabindex"}


def test_without_its_libraries_it_shows_plain_text_and_says_why(visit, reciter):
    page = visit(reciter)
    expect(page.locator("#welcome")).to_be_visible()
    expect(page.get_by_text("built without markdown-it")).to_be_hidden()
    page.route(re.compile(r"/(markdown-it|highlight)\.js$"), lambda route: route.fulfill(status=404))
    page.reload()
    expect(page.get_by_text("built without markdown-it")).to_be_visible()
    assert say(page, "Hello")[1].locator(".content p").text_content() == ANSWER


def test_the_charts_show_the_reply_s_statistics(visit, tiny):
    with Server(tiny, "--draft", "model", "-md", tiny, "--draft-depth", 3) as server:
        page = visit(server)
        schema = {"properties": {"a_long_key": {"type": "string", "minLength": 30, "maxLength": 40}}}
        configure(page, seed=1, json_schema=json.dumps(schema | {"type": "object", "required": ["a_long_key"]}))
        expect(say(page, "Hello")[1].locator(".prefix")).to_contain_text("Nothing in the cache")
        _, reply = say(page, "Again")
    stats = kept_reply(page)["stats"]
    ttft, spec = stats["ttft"], stats["spec"]

    phases = [ttft[f"{name}_ms"] for name in ("tokenize", "queue", "kv_reset", "embed", "prefill_wall", "sample")]
    track = reply.locator(".waterfall .bar").first.bounding_box()
    bars = [bar.bounding_box() for bar in reply.locator(".waterfall i").all()]
    for i, (bar, ms) in enumerate(zip(bars, phases, strict=True)):
        pixels = track["width"] / ttft["ttft_ms"]
        assert (bar["x"] - track["x"], bar["width"]) == pytest.approx((sum(phases[:i]) * pixels, ms * pixels), abs=3)
    assert stats["cached_tokens"] > 10
    expect(reply.locator(".prefix")).to_contain_text(
        f"token {ttft['prefix_reusable_tokens']} of {stats['prompt_tokens']}"
    )
    expect(reply.locator(".prefix li").first).to_have_text(f"{stats['cached_tokens']} from memory")
    labels = [column.get_attribute("aria-label") for column in reply.get_by_role("img").all()]
    counts = zip(spec["accepted_by_pos"], spec["drafted_by_pos"], strict=True)
    assert labels == [f"Position {p}: {kept} of {tried} accepted" for p, (kept, tried) in enumerate(counts, 1)] != []

    reply.get_by_role("switch").check()
    assert "a_long_key" in "".join(reply.locator(".tokens .filled").all_text_contents())
    expect(reply.locator(".legend .filled")).to_have_text(f"{stats['fill']['injected']} filled")
    colours = "node => getComputedStyle(node).backgroundColor"
    kinds = ("sampled", "drafted", "filled")
    assert len({reply.locator(f".tokens .{kind}").first.evaluate(colours) for kind in kinds}) == 3


def test_settings_and_history_are_sent_and_survive_a_reload(visit, tiny):
    fields = {
        "temperature": 0.5,
        "top_k": 7,
        "top_p": 0.9,
        "min_p": 0,
        "repeat_penalty": 1.1,
        "seed": 3,
        "max_tokens": 9,
    }
    with Server(tiny) as server:
        page = visit(server)
        shown = {"max_tokens": "no limit", "seed": "random", "temperature": "0.8", "top_k": "40"}
        for name, default in shown.items():
            expect(page.locator(f"[name={name}]")).to_have_attribute("placeholder", default)
        expect(page.locator("[name=top_p]")).to_have_attribute("max", "1")
        configure(page, system="Be brief.", **fields)
        sent, reply = say(page, "Hello")
        messages = [{"role": "system", "content": "Be brief."}, *HELLO]
        assert sent == fields | {"messages": messages, "stream": True, "return_origins": True}
        expect(reply).to_contain_text("reached the limit")
        text = server.ask(CHAT, messages=messages, **fields)["choices"][0]["message"]["content"]

        page.reload()
        messages += [{"role": "assistant", "content": text}, {"role": "user", "content": "More"}]
        assert say(page, "More")[0] == sent | {"messages": messages}
        button(page, "New chat").click()
        assert say(page, "Hello")[0] == sent

        configure(page, json_schema="{oops")
        expect(page.locator("#settings")).to_be_visible()
        assert "not JSON" in page.locator("[name=json_schema]").evaluate("field => field.validationMessage")


def test_by_keyboard_a_reply_streams_and_stops_while_the_load_shows(visit, tmp_path):
    model = write_long_model(tmp_path)
    with Server(model, "--ignore-eos", "--parallel", 1, "--kv-tokens", 100000) as server:
        page = visit(server)
        expect(button(page, "Send")).to_be_enabled()
        for key in ("a", "Shift+Enter", "b", "Enter"):
            page.keyboard.press(key)
        assert page.locator(".question").text_content() == "a\nb"
        expect(page.locator(".reply[aria-busy] .content")).to_contain_text(re.compile(r"\S"))
        other = server.begin(COMPLETIONS, ENDLESS)
        expect(page.locator("#rows p")).to_have_text("1 / 1")
        expect(page.locator("#queue p")).to_have_text("1 / 256")
        for meter in ("#pool b", "#rate b"):
            expect(page.locator(meter)).to_have_text(re.compile("^[1-9]"))
        other.close()

        page.keyboard.press("Escape")
        expect(page.locator(".ending")).to_have_text("Stopped.")
        expect(page.locator("#rows p")).to_have_text("0 / 1")
        expect(page.locator("#rate b")).to_have_text("0")
        for key in ("Shift+Tab", "Shift+Tab", "Space"):
            page.keyboard.press(key)
        expect(page.get_by_role("switch")).to_be_checked()

        type_message(page, "c")
        button(page, "Send").click()
        server.wait_for_load(1)
        button(page, "Stop").click()
        server.wait_for_load(0)


def test_it_asks_for_the_key(visit, tiny):
    with Server(tiny, "--api-key", "secret", "-n", 4) as server:
        page = visit(server)
        dialog = page.get_by_role("dialog")
        for key, refused in (("wrong", False), ("secret", True)):
            expect(dialog.get_by_role("alert")).to_have_count(int(refused))
            dialog.get_by_label("API key", exact=True).fill(key)
            page.keyboard.press("Enter")
        expect(say(page, "Hello")[1].locator(".stats")).to_be_visible()
        page.reload()
        say(page, "Again")
        assert server.send("/props").status == server.send("/pages").status == 401
        server.send("/page/other.js").refusal(404)


def test_a_refused_message_is_explained_and_given_back(visit, tiny):
    with Server(tiny, "-c", 64) as server:
        page = visit(server)
        type_message(page, "word " * 99)
        button(page, "Send").click()
        expect(page.locator("#problem")).to_contain_text("64")
        expect(page.locator("#message")).to_have_value("word " * 99)
        expect(page.locator("#messages")).to_be_empty()


def test_it_follows_the_server_from_loading_to_a_crash(visit, tmp_path):
    os.mkfifo(tmp_path / "template")  # the load waits until this is written
    flags = ("--chat-template-file", tmp_path / "template", "--ignore-eos")
    with Server(write_long_model(tmp_path / "model"), *flags, wait=False) as server:
        page = visit(server)
        expect(page.locator("#model")).to_have_text("Loading the model…")
        expect(button(page, "Send")).to_be_disabled()
        (tmp_path / "template").write_text(tiny_models.CHAT_TEMPLATE)
        page.get_by_role("button", name="Ask a question").click()
        expect(page.locator(".content")).to_contain_text(re.compile(r"\S"))
        server.kill()
        expect(page.locator(".ending")).to_have_text("The reply was cut short.")
        expect(page.locator("#model")).to_contain_text("No connection")


def test_a_model_without_a_template_continues_text(visit, tmp_path):
    with Server(write_scripted_model(tmp_path, list(b"abcd"), None), "--temp", 0, "-n", 3) as server:
        page = visit(server)
        expect(say(page, "a")[1].locator(".content")).to_have_text("bcd")
        assert say(page, " a")[0]["prompt"] == "abcd a"


CONTRASTS = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : light(colour);
  };
  return [...document.body.querySelectorAll("*")]
    .filter((node) => [...node.childNodes].some((child) => child.data?.trim()))
    .map((node) => light(getComputedStyle(node).color) / behind(node));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_is_legible(visit, reciter, scheme):
    page = visit(reciter, color_scheme=scheme, **PHONE)
    _, reply = say(page, "Hello")
    reply.locator(".stats summary").tap()
    for coloured in (False, True):
        reply.get_by_role("switch").set_checked(coloured)
        for selector in ("html", "main", "#live"):
            assert page.locator(selector).evaluate("node => node.scrollWidth") <= PHONE["viewport"]["width"]
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    ratios = page.evaluate(CONTRASTS)
    assert min(max(ratio, 1 / ratio) for ratio in ratios) >= 4.5
    assert (ratios[0] > 1) == (scheme == "dark")
