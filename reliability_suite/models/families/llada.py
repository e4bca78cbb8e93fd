"""LLaDA's own config keys and weight names, which LaViDa-LLaDA and MMaDA keep."""

import re
from typing import Literal

from pydantic import Field, PositiveInt

from reliability_suite.models.masked import MaskedConfig

MASK_ID = 126336
EOS_ID = 126081
END_OF_TURN = "<|eot_id|>"

_NAMES = {
    r"^model\.embed_tokens": "model.transformer.wte",
    r"^model\.norm": "model.transformer.ln_f",
    r"^lm_head": "model.transformer.ff_out",
    r"^model\.layers": "model.transformer.blocks",
}
_IN_A_BLOCK = {
    "self_attn.o_proj": "attn_out",
    "self_attn.": "",
    "mlp.gate_proj": "ff_proj",
    "mlp.up_proj": "up_proj",
    "mlp.down_proj": "ff_out",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ff_norm",
}


def llada_key(key: str) -> str:
    if key.startswith("model.layers."):
        for ours, theirs in _IN_A_BLOCK.items():
            key = key.replace(ours, theirs)
    for ours, theirs in _NAMES.items():
        key = re.sub(ours, theirs, key)
    return key


class LladaConfig(MaskedConfig):
    hidden_size: PositiveInt = Field(validation_alias="d_model")
    intermediate_size: PositiveInt = Field(validation_alias="mlp_hidden_size")
    num_hidden_layers: PositiveInt = Field(validation_alias="n_layers")
    num_attention_heads: PositiveInt = Field(validation_alias="n_heads")
    num_key_value_heads: PositiveInt = Field(validation_alias="n_kv_heads")
    max_position_embeddings: PositiveInt = Field(4096, validation_alias="max_sequence_length")
    qkv_bias: Literal[False] = Field(False, validation_alias="include_qkv_bias")
    rope_full_precision: bool = True
    mask_token_id: int = MASK_ID
    eos_token_id: int = EOS_ID

    block_type: Literal["llama"] = "llama"
    activation_type: Literal["silu"] = "silu"
    layer_norm_type: Literal["rms"] = "rms"
    rope: Literal[True] = True
    alibi: Literal[False] = False
    attention_layer_norm: Literal[False] = False
    include_bias: Literal[False] = False
    input_emb_norm: Literal[False] = False
    scale_logits: Literal[False] = False
    # transformers may save a key of this name too, which LLaDA's code does not read.
    tie_word_embeddings: Literal[False] = Field(False, validation_alias="weight_tying")
