"""What the special tokens in a reply look like: control tokens, end tokens and reasoning markers."""

import re

BARRED_TOKEN = re.compile(r"<[|\uff5c][^<>\n]{1,60}[|\uff5c]>")
_HEADER = r"(?:<\|(?:start_header_id|im_start|start)\|>|<start_of_turn>|<\|turn>)"
PROMPT_HEADER = re.compile(rf"{_HEADER}(?:user|system)")
CONTROL_TOKEN = re.compile(
    rf"{_HEADER}(?:assistant|model|user|system)|\A\s*assistant\n|<\|(?:open|close)\|>\w{{1,20}}<\|sep\|>"
    rf"|{BARRED_TOKEN.pattern}|<[^<>\s]{{1,40}}(?: /)?>|\[(?:/?INST|MASK|SEP|CLS)\]"
)
ANSWER_TAG = re.compile(r"<answer>|<\|begin_of_box\|>|\\boxed", re.IGNORECASE)

_THINK = r"(?:\w{1,12}:)?(?:think|thinking|thought|reasoning)(?::\w{1,20})?"
_REASONING = (  # how it opens, and how it closes
    (rf"<{_THINK}>", rf"</{_THINK}>"),  # Qwen, DeepSeek, GLM, MMaDA; Seed and MiniMax add a prefix
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    (r"\u25c1think\u25b7", r"\u25c1/think\u25b7"),  # Kimi
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|channel>", r"<channel\|>"),  # Gemma 4, DiffusionGemma
    (r"<unused94>", r"<unused95>"),  # MedGemma
    (  # gpt-oss
        r"<\|channel\|>(?:analysis|commentary)",
        r"(?:<\|end\|>\s?<\|start\|>assistant)?<\|channel\|>final(?: ?<\|constrain\|>\w{0,20})?",
    ),
    (r"\A(?-i:analysis(?=[A-Z]))", r"(?-i:assistantfinal)"),  # gpt-oss, decoded without special tokens
    (r"<\|(?:start|begin_of)_(?:thinking|thought)\|>", r"<\|end_(?:thinking|of_thought)\|>"),  # Command
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|content_thinking\|>", r"<\|content_text\|>"),  # Inkling
    (r"\AHere are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    (r"\AHere is my thought process:", r"(?-i:Here is my response:)"),  # Granite
)
_END_TOKEN = (
    r"</s>|<turn\|>|\[(?:EOS|EOT|PAD|END FINAL RESPONSE)\]|<\|(?:im_end|end|return|user)\|>"
    r"|[<\[][|\uff5c]?(?:\w{1,12}:)?(?:eos|pad|eo[tm](?:_id)?"
    r"|end[_\u2581]?of[_\u2581]?(?:text|turn|utterance|sentence|chunk|msg)(?:_token)?)[|\uff5c]?[>\]]"
)
_OPENS, _CLOSES = ("|".join(side) for side in zip(*_REASONING, strict=True))
BOUNDARY = re.compile(f"(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})|{_END_TOKEN}", re.IGNORECASE)
