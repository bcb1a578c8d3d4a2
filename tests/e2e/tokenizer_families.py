"""Seeded varied text, and small tokenizers trained on it with the pipeline of each model family."""

import json
import random

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

CONTROL = ["<unk>", "<s>", "</s>", "<|im_end|>"]
WORD_LIST = """
    the The THE then there hello world HelloWorld camelCaseID it's I'LL we've 'Re don't 'ſ 1 22 333 4444 3.14
    résumé re\u0301sume\u0301 größe İstanbul ǅ нещо Български 你好 世界 你好。 〆々
    こんにちは 한국어 \u1112\u1161\u11ab مرحبا
    नमस्ते កាន់តែ ภาษา ½ ²³ ٣٤ Ⅷ ﬁ Ｆｕｌｌ \u212b a\u0323\u0307\u0301 q\u0307\u0323 \u0344 🦙 👩\u200d👩\u200d👧 ✅ ▁ ▁▁
    ... !? -> // /* {} _ <s> </s> <|im_end|> <|im_ <|endoftext|> <think> </think> [left] [right] [word] [é] <0x41>
    """
WORDS = WORD_LIST.split()
GAPS = [" "] * 8 + ["", "", "", "  ", "    ", "\n", "\n\n", "\r\n", " \n ", "\t", "\xa0", "\x85", "\u180e", "\u3000"]
GAPS += ["\u2028", "\x00", "\x04", "\x0b", "\x1c", "\ufeff"]
# Blocks whose properties are the same in every Unicode version that the libraries on either side carry.
BLOCKS = [(0, 0x24F), (0x300, 0x52F), (0x900, 0x97F), (0x1E00, 0x206F), (0x3041, 0x30FF), (0x4E00, 0x9FA5)]
BLOCKS += [(0xAC00, 0xD7A3), (0xFF01, 0xFFEE), (0x1F600, 0x1F64F), (0x10FF00, 0x10FFFF)]

LEAD, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = "|".join([CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES])
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = "|".join([CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES])
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
O200K = rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?|\p{{N}}{{1,3}}"
O200K += rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
KIMI = r"[\p{Han}]+|" + O200K.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace("/]", "]")
TIKTOKEN = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
TIKTOKEN += r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
DEEPSEEK3 = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
DEEPSEEK3 = (DEEPSEEK3 + rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}").replace(r"\r\n", "\r\n")


def varied_texts(seed, count, rare=0.15):
    rng = random.Random(seed)

    def word():
        if rng.random() >= rare:
            return rng.choice(WORDS)
        return "".join(chr(rng.randint(*rng.choice(BLOCKS))) for _ in range(rng.randint(1, 4)))

    return ["".join(rng.choice(GAPS) + word() + rng.choice(["", "", " "]) for _ in range(n % 14)) for n in range(count)]


def byte_level(*splits, use_regex=False, prefix=False, **settings):
    last = pre.ByteLevel(add_prefix_space=prefix, use_regex=use_regex)
    steps = [pre.Split(Regex(split), "isolated") if isinstance(split, str) else split for split in splits]
    return {"pre_tokenizer": pre.Sequence([*steps, last]), "decoder": decoders.ByteLevel(), **settings}


def sentencepiece(strip=True, **settings):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *[decoders.Strip(" ", 1, 0)] * strip]
    return {"decoder": decoders.Sequence(steps), "byte_fallback": True, "template": "<s> $A", **settings}


MARK_SPACES = normalizers.Replace(" ", "▁")
PREPEND_AND_MARK = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])
FLAGGED = [
    AddedToken("[left]", lstrip=True, normalized=False),
    AddedToken("[right]", rstrip=True, normalized=False),
    AddedToken("[word]", single_word=True),
    AddedToken("[e\u0301]", normalized=True),
]
PUBLISHED = {
    "gpt2": byte_level(use_regex=True),
    "smollm": byte_level(pre.Digits(individual_digits=True), use_regex=True),
    "llama3": byte_level(LLAMA3, ignore_merges=True, template="<s> $A"),
    "qwen2": byte_level(QWEN2, normalizer=normalizers.NFC()),
    "qwen35": byte_level(QWEN35, normalizer=normalizers.NFC()),
    "tekken": byte_level(TEKKEN, ignore_merges=True, template="<s> $A"),
    "gpt-oss": byte_level(O200K, ignore_merges=True),
    "kimi": byte_level(KIMI, ignore_merges=True),
    "granite4": byte_level(pre.Split(Regex(LLAMA3), "removed", invert=True)),
    "tiktoken": byte_level(TIKTOKEN, ignore_merges=True),
    "laguna": byte_level(pre.Split(Regex(r"(?:\r?\n)+(?!\r?\n)"), "merged_with_next"), QWEN2),
    "deepseek3": byte_level(r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK3),
    "deepseek-coder": byte_level(
        "[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", pre.Digits(True)
    ),
    "gemma4": sentencepiece(
        strip=False,
        normalizer=MARK_SPACES,
        pre_tokenizer=pre.Split(" ", "merged_with_previous"),
        added=[AddedToken(text, normalized=False, special=True) for text in ["<|turn>", "<|channel>"]],
    ),
    "llama2": sentencepiece(normalizer=PREPEND_AND_MARK),
    "mistral": sentencepiece(pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False)),
    "gemma3": sentencepiece(
        strip=False,
        normalizer=MARK_SPACES,
        pre_tokenizer=pre.Split(" ", "merged_with_previous"),
        added=[AddedToken(text, normalized=False) for text in ["\n", "\n\n", "▁▁"]],
    ),
}
FAMILIES = PUBLISHED | {
    "normalized-control": sentencepiece(normalizer=PREPEND_AND_MARK, normalized_control=True),
    "nfkc-flags": byte_level(
        use_regex=True, prefix=True, normalizer=normalizers.NFKC(), added=FLAGGED, normalized_control=True
    ),
    "nfd-digits": byte_level(pre.Digits(), normalizer=normalizers.NFD(), template="<s> $A </s>"),
    "nfkd-always": sentencepiece(normalizer=normalizers.NFKD(), pre_tokenizer=pre.Metaspace(), added=FLAGGED),
    "unknown": sentencepiece(
        normalizer=normalizers.Replace(Regex(r"\s{2,}"), " "),
        pre_tokenizer=pre.Metaspace(prepend_scheme="never"),
        byte_fallback=False,
    ),
}


def train(folder, normalizer=None, pre_tokenizer=None, decoder=None, template=None, added=(), **model):
    """Writes a tokenizer into `folder`, and returns the reference's reading of it."""
    normalized_control = model.pop("normalized_control", False)
    is_bytes = isinstance(decoder, decoders.ByteLevel)
    tokenizer = Tokenizer(models.BPE(**model, **({} if is_bytes else {"unk_token": "<unk>", "fuse_unk": True})))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, pre_tokenizer, decoder
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)] if model.get("byte_fallback") else []
    trainer = trainers.BpeTrainer(
        vocab_size=1000,
        special_tokens=CONTROL + byte_tokens,
        initial_alphabet=pre.ByteLevel.alphabet() if is_bytes else [],
        show_progress=False,
    )
    corpus = varied_texts(seed=1, count=600, rare=0)
    for spelling in [*CONTROL, "<0x41>", "\0"]:  # no published token holds a NUL, and llama.cpp cannot load one
        corpus = [text.replace(spelling, "") for text in corpus]
    tokenizer.train_from_iterator(corpus, trainer)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False), AddedToken("</think>", normalized=False), *added])
    if template:
        tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 1), ("</s>", 2)])

    description = json.loads(tokenizer.to_str())
    description["added_tokens"] = [
        token for token in description["added_tokens"] if token["content"] not in byte_tokens
    ]
    for token in description["added_tokens"]:
        token["normalized"] |= token["special"] and normalized_control
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(description, ensure_ascii=not is_bytes, indent=1), "utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": {"content": "</s>"}}))
    return Tokenizer.from_file(str(folder / "tokenizer.json"))
