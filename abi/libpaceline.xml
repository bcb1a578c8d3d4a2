<abi-corpus version='2.1'>
  <elf-function-symbols>
    <elf-symbol name='pl_chat_render' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_chat_tokenize' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_detokenize' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_draft_noise' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_engine_create' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_engine_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_engine_event_fd' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_engine_get_info' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_engine_get_load' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_engine_get_model' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_chat_render' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_chat_tokenize' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_detokenize' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_get_info' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_open' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_release' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_token_bytes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_model_tokenize' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_request_cancel' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_request_memory' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_request_next' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_request_prompt' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_request_release' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_request_submit' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_runtime_create' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_runtime_get_info' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_runtime_release' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_token_bytes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_tokenize' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='pl_version' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='api.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='c894953d'/>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='4064' id='040ffb78'>
      <subrange length='508' type-id='f0981eeb' id='29bc7ef0'/>
    </array-type-def>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <enum-decl name='pl_cache_tier' id='84d298f2'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='PL_TIER_NONE' value='0'/>
      <enumerator name='PL_TIER_RAM' value='1'/>
      <enumerator name='PL_TIER_DISK' value='2'/>
    </enum-decl>
    <enum-decl name='pl_event_kind' id='cfb6f65e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='PL_EVENT_PROMPT_TOKEN' value='0'/>
      <enumerator name='PL_EVENT_TOKEN' value='1'/>
      <enumerator name='PL_EVENT_DONE' value='2'/>
    </enum-decl>
    <enum-decl name='pl_finish' id='8df191de'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='PL_FINISH_STOP' value='0'/>
      <enumerator name='PL_FINISH_LENGTH' value='1'/>
      <enumerator name='PL_FINISH_CANCELLED' value='2'/>
      <enumerator name='PL_FINISH_ERROR' value='3'/>
    </enum-decl>
    <enum-decl name='pl_origin' id='85bd90a3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='PL_ORIGIN_SAMPLED' value='0'/>
      <enumerator name='PL_ORIGIN_DRAFTED' value='1'/>
      <enumerator name='PL_ORIGIN_FORCED' value='2'/>
      <enumerator name='PL_ORIGIN_PREDICTED' value='3'/>
    </enum-decl>
    <enum-decl name='pl_quant' id='7fe02468'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='PL_QUANT_DEFAULT' value='0'/>
      <enumerator name='PL_QUANT_F32' value='1'/>
      <enumerator name='PL_QUANT_F16' value='2'/>
      <enumerator name='PL_QUANT_BF16' value='3'/>
      <enumerator name='PL_QUANT_Q8_0' value='4'/>
      <enumerator name='PL_QUANT_Q4_0' value='5'/>
    </enum-decl>
    <enum-decl name='pl_status' id='56297973'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='PL_OK' value='0'/>
      <enumerator name='PL_ERR_INVALID' value='1'/>
      <enumerator name='PL_ERR_IO' value='2'/>
      <enumerator name='PL_ERR_FORMAT' value='3'/>
      <enumerator name='PL_ERR_UNSUPPORTED' value='4'/>
      <enumerator name='PL_ERR_MEMORY' value='5'/>
      <enumerator name='PL_ERR_CONTEXT_LENGTH' value='6'/>
      <enumerator name='PL_ERR_BUSY' value='7'/>
      <enumerator name='PL_ERR_CANCELLED' value='8'/>
    </enum-decl>
    <type-decl name='float' size-in-bits='32' id='a6c45d85'/>
    <array-type-def dimensions='1' type-id='a6c45d85' size-in-bits='256' id='c712af61'>
      <subrange length='8' type-id='f0981eeb' id='56e0c0b1'/>
    </array-type-def>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <array-type-def dimensions='1' type-id='e69fca22' size-in-bits='256' id='cf9456bb'>
      <subrange length='8' type-id='f0981eeb' id='56e0c0b1'/>
    </array-type-def>
    <class-decl name='pl_call_delta' size-in-bits='256' is-struct='yes' visibility='default' id='5c886d63'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='index' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='arguments' type-id='efdd8dc8' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_candidate' size-in-bits='64' is-struct='yes' visibility='default' id='3f052bcb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='logprob' type-id='a6c45d85' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_draft_buffer' size-in-bits='256' is-struct='yes' visibility='default' id='65fcc29c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='memory' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='stream' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_draft_round' size-in-bits='704' is-struct='yes' visibility='default' id='51ce5a32'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='pending' type-id='abc77ba8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='depth' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='steps' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='floor' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='lengths' type-id='90421557' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='tokens' type-id='e95c92f7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='confidence' type-id='361f7a7d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='sources' type-id='ae3e8ca6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='look_up' type-id='69c6e493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='engine' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_draft_row' size-in-bits='1152' is-struct='yes' visibility='default' id='f22a2c1e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tokens' type-id='abc77ba8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='token_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='prompt_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='processed' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='max_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='seed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='temperature' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='top_p' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='min_p' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='repeat_penalty' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='presence_penalty' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='frequency_penalty' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='top_k' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='repeat_last_n' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='logit_bias' type-id='2acf035e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='logit_bias_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='cache_prompt' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='cache_salt' type-id='c1c22e6c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='checkpoint' type-id='7acd98a2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='checkpoint_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='typical_p' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='target_pages' type-id='21db5ebf' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_draft_setup' size-in-bits='192' is-struct='yes' visibility='default' id='071ddc5f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='vocab_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='max_rows' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='context_width' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_draft_update' size-in-bits='448' is-struct='yes' visibility='default' id='a7a4830b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='lengths' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='tokens' type-id='42393e83' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='context' type-id='37c61497' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='verified_counts' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='verified' type-id='24f8ff0c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='context_stride' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_draft_verified' size-in-bits='576' is-struct='yes' visibility='default' id='18777b9a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='previous' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ids' type-id='cf9456bb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='logits' type-id='c712af61' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_drafter' size-in-bits='1536' is-struct='yes' visibility='default' id='73a4bad2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='self' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name_space' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='checkpoint_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='tap_layers' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='tap_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='wants_candidates' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='open' type-id='e36b8b14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='dispose' type-id='b7f9d8e6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='row_count' type-id='caa804f2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='prepare_append' type-id='7a500391' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='append' type-id='debb4ee8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='dispose_prepared' type-id='debb4ee8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='materialize' type-id='7d00530d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='filter_rows' type-id='bd7827a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='draft' type-id='79039bc3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='commit' type-id='250d1468' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='consume' type-id='250d1468' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='draft_device' type-id='c6112845' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='preview' type-id='c6112845' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='capture' type-id='e6439934' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='finish' type-id='e2e31bfb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='backlog' type-id='1c7fc618' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='stops_at_floor' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_drafter_stats' size-in-bits='128' is-struct='yes' visibility='default' id='eb6f021a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='drafted' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='accepted' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_engine_info' size-in-bits='1664' is-struct='yes' visibility='default' id='406873ad'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='architecture' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='weight_type' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='kv_type' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='cpu_isa' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='device_model' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='chat_template' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='parameters' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='weight_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='kv_bytes_per_token' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='vocab_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='800'>
        <var-decl name='trained_context' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='threads' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='864'>
        <var-decl name='context_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='kv_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='928'>
        <var-decl name='max_running' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='max_waiting' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='992'>
        <var-decl name='ubatch_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='bos_token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1056'>
        <var-decl name='eos_token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='temperature' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1120'>
        <var-decl name='top_p' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='min_p' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1184'>
        <var-decl name='repeat_penalty' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='top_k' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='tool_format' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='longest_token' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='typical_p' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='lora' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='placement' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='streamed_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_engine_load' size-in-bits='832' is-struct='yes' visibility='default' id='6bc0ae01'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='running' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='waiting' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='kv_tokens_live' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='kv_tokens_cached' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='steps' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='preemptions' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='weight_bytes_left' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='loading_failed' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='experts' type-id='ce7f3479' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_engine_options' size-in-bits='2176' is-struct='yes' visibility='default' id='a813578d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='model' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='quant' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='kv_type' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='chat_template' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='cpu_isa' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='threads' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='context_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='kv_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='max_running' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='max_waiting' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='608'>
        <var-decl name='ubatch_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='cache_dir' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='cache_disk_mb' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='draft_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='draft' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='draft_model' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='dflash' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='drafters' type-id='e775bfd6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='drafter_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='fill' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='mtp' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1160'>
        <var-decl name='op_timing' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1168'>
        <var-decl name='phase_timing' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1176'>
        <var-decl name='trust_special_text' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1184'>
        <var-decl name='max_json_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='max_template_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='max_template_steps' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='max_template_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='on_notice' type-id='8102f025' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='on_progress' type-id='2f8b14dd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='tool_format' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='runtime' type-id='7766a940' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1728'>
        <var-decl name='opened_model' type-id='1adb557f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='lora' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1856'>
        <var-decl name='load' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1920'>
        <var-decl name='memory_mb' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1984'>
        <var-decl name='weight_cache' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='weight_cache_mb' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='no_mtp' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_error' size-in-bits='4096' is-struct='yes' visibility='default' id='602eff4c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='status' type-id='8b0b6a3f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='message' type-id='040ffb78' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_event' size-in-bits='1024' is-struct='yes' visibility='default' id='238e9bc6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kind' type-id='8012b092' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='origin' type-id='7ca21ddf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='t_us' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='text' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='reasoning' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='logprob' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='top' type-id='8d76b3b0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='top_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='stats' type-id='38b6cc92' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='stop_index' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='error' type-id='aaf37501' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='calls' type-id='6fb89fda' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='call_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='logits' type-id='bc47ccdc' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_expert_stats' size-in-bits='320' is-struct='yes' visibility='default' id='3f357a9e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes_read' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='read_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='wait_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_fill_stats' size-in-bits='448' is-struct='yes' visibility='default' id='d13be79b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='strict' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='echo' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='injected' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='events' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='decode_steps' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='span_lens' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='verify_events' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='verify_accepted' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='verify_rejected' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_logit_bias' size-in-bits='64' is-struct='yes' visibility='default' id='98895e1b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='bias' type-id='a6c45d85' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_model_info' size-in-bits='832' is-struct='yes' visibility='default' id='6031cd14'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='vocab_size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='longest_token' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bos_token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='eos_token' type-id='e69fca22' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='architecture' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='weight_type' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='parameters' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='weight_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='chat_template' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='tool_format' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='end_tokens' type-id='abc77ba8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='end_token_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='trained_context' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='lora' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_model_options' size-in-bits='768' is-struct='yes' visibility='default' id='093875b6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='path' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='quant' type-id='1de2279c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='vocab_only' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='chat_template' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tool_format' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='trust_special_text' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='max_json_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='max_template_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='max_template_steps' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='max_template_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='on_notice' type-id='8102f025' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='lora' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_op_time' size-in-bits='128' is-struct='yes' visibility='default' id='83e8289f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_request_options' size-in-bits='2688' is-struct='yes' visibility='default' id='ac5cd0d6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='chat' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='text' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='tokens' type-id='abc77ba8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='token_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='sibling' type-id='36088928' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='max_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='seed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='temperature' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='top_k' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='top_p' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='min_p' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='repeat_penalty' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='800'>
        <var-decl name='repeat_last_n' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='presence_penalty' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='864'>
        <var-decl name='frequency_penalty' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='logit_bias' type-id='2acf035e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='logit_bias_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='stop' type-id='e20842b6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='stop_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='ignore_eos' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1160'>
        <var-decl name='logprobs' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1168'>
        <var-decl name='prompt_logprobs' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1184'>
        <var-decl name='top_logprobs' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='cache_prompt' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='cache_salt' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='t_entry_us' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='reasoning_budget' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='json_schema' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='prediction' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='grammar' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1920'>
        <var-decl name='dry_multiplier' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1952'>
        <var-decl name='dry_base' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1984'>
        <var-decl name='dry_allowed_length' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2016'>
        <var-decl name='dry_penalty_last_n' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='dry_sequence_breakers' type-id='e20842b6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='dry_sequence_breaker_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='peer' type-id='36088928' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2240'>
        <var-decl name='regex' type-id='efdd8dc8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2368'>
        <var-decl name='stop_token_ids' type-id='abc77ba8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2432'>
        <var-decl name='stop_token_id_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2496'>
        <var-decl name='min_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2560'>
        <var-decl name='typical_p' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2624'>
        <var-decl name='prompt_logits' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_runtime_info' size-in-bits='192' is-struct='yes' visibility='default' id='bda42863'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='threads' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='placement' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_runtime_options' size-in-bits='128' is-struct='yes' visibility='default' id='d14a1113'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='threads' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_spec_stats' size-in-bits='832' is-struct='yes' visibility='default' id='bb1dec8d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rounds' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='drafted' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='accepted' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='rejected' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='target_calls' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='forwards_saved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tokens_per_forward' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='by_drafter' type-id='767f98d7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='drafter_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='acceptance_lengths' type-id='9f7200cf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='drafted_by_pos' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='accepted_by_pos' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='position_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='phases' type-id='0bc7483c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='phase_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_stats' size-in-bits='2048' is-struct='yes' visibility='default' id='4bed4be9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='prompt_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='cached_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='generated_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='finish' type-id='0edc29a2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='prefill_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='decode_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='t_entry_us' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='t_first_token_us' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='ttft_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='first_token' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='520'>
        <var-decl name='batch_prefill' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='tokenize_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='queue_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='kv_reset_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='embed_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='prefill_wall_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='sample_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='prefill_gpu_span_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='prefix_prev_cached_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1056'>
        <var-decl name='prefix_reusable_tokens' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='prefix_tier' type-id='7a0c2586' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1120'>
        <var-decl name='spec_drafted' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='spec_accepted' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1184'>
        <var-decl name='spec_passes' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='spec_draft_calls' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='spec_draft_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='ops' type-id='0bc7483c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='op_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='spec' type-id='1843e04c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='fill' type-id='eb927882' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='warning' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='load_ms' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1728'>
        <var-decl name='experts' type-id='ce7f3479' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pl_string' size-in-bits='128' is-struct='yes' visibility='default' id='5e8fe703'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='length' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__uint32_t' type-id='f0981eec' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='pl_cache_tier' type-id='84d298f2' id='7a0c2586'/>
    <typedef-decl name='pl_call_delta' type-id='5c886d63' id='2217e324'/>
    <typedef-decl name='pl_candidate' type-id='3f052bcb' id='1819d60a'/>
    <typedef-decl name='pl_draft_buffer' type-id='65fcc29c' id='76cd394f'/>
    <typedef-decl name='pl_draft_round' type-id='51ce5a32' id='337b6d77'/>
    <typedef-decl name='pl_draft_row' type-id='f22a2c1e' id='899391d7'/>
    <typedef-decl name='pl_draft_setup' type-id='071ddc5f' id='859c5efa'/>
    <typedef-decl name='pl_draft_update' type-id='a7a4830b' id='c1c34658'/>
    <typedef-decl name='pl_draft_verified' type-id='18777b9a' id='21723c51'/>
    <typedef-decl name='pl_drafter_stats' type-id='eb6f021a' id='0e8a1c37'/>
    <typedef-decl name='pl_engine' type-id='99ea0730' id='04b99f2b'/>
    <typedef-decl name='pl_engine_info' type-id='406873ad' id='39992280'/>
    <typedef-decl name='pl_engine_load' type-id='6bc0ae01' id='a8c969c0'/>
    <typedef-decl name='pl_engine_options' type-id='a813578d' id='327406e2'/>
    <typedef-decl name='pl_error' type-id='602eff4c' id='7806e8c1'/>
    <typedef-decl name='pl_event' type-id='238e9bc6' id='0b66bc6f'/>
    <typedef-decl name='pl_event_kind' type-id='cfb6f65e' id='8012b092'/>
    <typedef-decl name='pl_expert_stats' type-id='3f357a9e' id='ce7f3479'/>
    <typedef-decl name='pl_fill_stats' type-id='d13be79b' id='d0f4210c'/>
    <typedef-decl name='pl_finish' type-id='8df191de' id='0edc29a2'/>
    <typedef-decl name='pl_logit_bias' type-id='98895e1b' id='ce9647b0'/>
    <typedef-decl name='pl_model' type-id='0e5aeb27' id='f5f68a2a'/>
    <typedef-decl name='pl_model_info' type-id='6031cd14' id='a803f41b'/>
    <typedef-decl name='pl_model_options' type-id='093875b6' id='62957e8b'/>
    <typedef-decl name='pl_op_time' type-id='83e8289f' id='59f53dce'/>
    <typedef-decl name='pl_origin' type-id='85bd90a3' id='7ca21ddf'/>
    <typedef-decl name='pl_quant' type-id='7fe02468' id='1de2279c'/>
    <typedef-decl name='pl_request' type-id='b0570807' id='d74ea822'/>
    <typedef-decl name='pl_request_options' type-id='ac5cd0d6' id='5e942713'/>
    <typedef-decl name='pl_runtime' type-id='e1995222' id='15c5c01b'/>
    <typedef-decl name='pl_runtime_info' type-id='bda42863' id='e746f4f0'/>
    <typedef-decl name='pl_runtime_options' type-id='d14a1113' id='0c1bb752'/>
    <typedef-decl name='pl_spec_stats' type-id='bb1dec8d' id='137c359e'/>
    <typedef-decl name='pl_stats' type-id='4bed4be9' id='0386137c'/>
    <typedef-decl name='pl_status' type-id='56297973' id='8b0b6a3f'/>
    <typedef-decl name='pl_string' type-id='5e8fe703' id='efdd8dc8'/>
    <typedef-decl name='pl_token' type-id='3ff5601b' id='e69fca22'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <array-type-def dimensions='1' type-id='9c313c2d' size-in-bits='128' id='c1c22e6c'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <pointer-type-def type-id='9b66c5e9' size-in-bits='64' id='2f8b14dd'/>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <pointer-type-def type-id='26a90f95' size-in-bits='64' id='9b23c9ad'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='a6c45d85' const='yes' id='73f3791e'/>
    <pointer-type-def type-id='73f3791e' size-in-bits='64' id='bc47ccdc'/>
    <qualified-type-def type-id='bc47ccdc' const='yes' id='316a9347'/>
    <pointer-type-def type-id='316a9347' size-in-bits='64' id='37c61497'/>
    <qualified-type-def type-id='2217e324' const='yes' id='3a16b0d4'/>
    <pointer-type-def type-id='3a16b0d4' size-in-bits='64' id='6fb89fda'/>
    <qualified-type-def type-id='1819d60a' const='yes' id='1dd98bba'/>
    <pointer-type-def type-id='1dd98bba' size-in-bits='64' id='8d76b3b0'/>
    <qualified-type-def type-id='76cd394f' const='yes' id='57c8941f'/>
    <pointer-type-def type-id='57c8941f' size-in-bits='64' id='65c14f6f'/>
    <qualified-type-def type-id='51ce5a32' const='yes' id='2192dc67'/>
    <qualified-type-def type-id='337b6d77' const='yes' id='2192dc68'/>
    <pointer-type-def type-id='2192dc67' size-in-bits='64' id='2730cd37'/>
    <pointer-type-def type-id='2192dc68' size-in-bits='64' id='2730cd38'/>
    <qualified-type-def type-id='899391d7' const='yes' id='601dfdc7'/>
    <pointer-type-def type-id='601dfdc7' size-in-bits='64' id='3c36bc17'/>
    <qualified-type-def type-id='859c5efa' const='yes' id='998d806a'/>
    <pointer-type-def type-id='998d806a' size-in-bits='64' id='f9c0e4c0'/>
    <qualified-type-def type-id='c1c34658' const='yes' id='c044f048'/>
    <pointer-type-def type-id='c044f048' size-in-bits='64' id='0e866a46'/>
    <qualified-type-def type-id='21723c51' const='yes' id='efa11be1'/>
    <pointer-type-def type-id='efa11be1' size-in-bits='64' id='059ec091'/>
    <qualified-type-def type-id='059ec091' const='yes' id='6dd19c6e'/>
    <pointer-type-def type-id='6dd19c6e' size-in-bits='64' id='24f8ff0c'/>
    <qualified-type-def type-id='73a4bad2' const='yes' id='bec5489b'/>
    <pointer-type-def type-id='bec5489b' size-in-bits='64' id='01916ea3'/>
    <qualified-type-def type-id='01916ea3' const='yes' id='9fa7feb8'/>
    <pointer-type-def type-id='9fa7feb8' size-in-bits='64' id='e775bfd6'/>
    <qualified-type-def type-id='0e8a1c37' const='yes' id='49dea607'/>
    <pointer-type-def type-id='49dea607' size-in-bits='64' id='767f98d7'/>
    <qualified-type-def type-id='04b99f2b' const='yes' id='b2ef741b'/>
    <pointer-type-def type-id='b2ef741b' size-in-bits='64' id='dff3e923'/>
    <qualified-type-def type-id='39992280' const='yes' id='9af710f0'/>
    <pointer-type-def type-id='9af710f0' size-in-bits='64' id='ccef872e'/>
    <qualified-type-def type-id='327406e2' const='yes' id='fc47eb52'/>
    <pointer-type-def type-id='fc47eb52' size-in-bits='64' id='9d37ade8'/>
    <qualified-type-def type-id='7806e8c1' const='yes' id='ae181bb1'/>
    <pointer-type-def type-id='ae181bb1' size-in-bits='64' id='aaf37501'/>
    <qualified-type-def type-id='0b66bc6f' const='yes' id='8ab764ff'/>
    <pointer-type-def type-id='8ab764ff' size-in-bits='64' id='33b3bb4f'/>
    <qualified-type-def type-id='d0f4210c' const='yes' id='e2e97e9c'/>
    <pointer-type-def type-id='e2e97e9c' size-in-bits='64' id='eb927882'/>
    <qualified-type-def type-id='ce9647b0' const='yes' id='6b8401c0'/>
    <pointer-type-def type-id='6b8401c0' size-in-bits='64' id='2acf035e'/>
    <qualified-type-def type-id='f5f68a2a' const='yes' id='3a95feba'/>
    <pointer-type-def type-id='3a95feba' size-in-bits='64' id='ca1fbcb0'/>
    <qualified-type-def type-id='a803f41b' const='yes' id='a652fdab'/>
    <pointer-type-def type-id='a652fdab' size-in-bits='64' id='55a51213'/>
    <qualified-type-def type-id='62957e8b' const='yes' id='c882321b'/>
    <pointer-type-def type-id='c882321b' size-in-bits='64' id='d5f50323'/>
    <qualified-type-def type-id='59f53dce' const='yes' id='8168ac7e'/>
    <pointer-type-def type-id='8168ac7e' size-in-bits='64' id='0bc7483c'/>
    <qualified-type-def type-id='d74ea822' const='yes' id='d7f9ab12'/>
    <pointer-type-def type-id='d7f9ab12' size-in-bits='64' id='36088928'/>
    <qualified-type-def type-id='5e942713' const='yes' id='70256903'/>
    <pointer-type-def type-id='70256903' size-in-bits='64' id='b3e48b8b'/>
    <qualified-type-def type-id='15c5c01b' const='yes' id='f4e2268b'/>
    <pointer-type-def type-id='f4e2268b' size-in-bits='64' id='2102cf73'/>
    <qualified-type-def type-id='e746f4f0' const='yes' id='7049dda0'/>
    <pointer-type-def type-id='7049dda0' size-in-bits='64' id='4e47c03e'/>
    <qualified-type-def type-id='0c1bb752' const='yes' id='aa8f1982'/>
    <pointer-type-def type-id='aa8f1982' size-in-bits='64' id='27456378'/>
    <qualified-type-def type-id='137c359e' const='yes' id='22fcfe2e'/>
    <pointer-type-def type-id='22fcfe2e' size-in-bits='64' id='1843e04c'/>
    <qualified-type-def type-id='0386137c' const='yes' id='c7fca44c'/>
    <pointer-type-def type-id='c7fca44c' size-in-bits='64' id='38b6cc92'/>
    <qualified-type-def type-id='efdd8dc8' const='yes' id='61a0bc18'/>
    <pointer-type-def type-id='61a0bc18' size-in-bits='64' id='e20842b6'/>
    <qualified-type-def type-id='3ed5614c' const='yes' id='0c61198f'/>
    <pointer-type-def type-id='0c61198f' size-in-bits='64' id='21db5ebf'/>
    <qualified-type-def type-id='e69fca22' const='yes' id='21007e92'/>
    <pointer-type-def type-id='21007e92' size-in-bits='64' id='abc77ba8'/>
    <qualified-type-def type-id='abc77ba8' const='yes' id='8417a57b'/>
    <pointer-type-def type-id='8417a57b' size-in-bits='64' id='42393e83'/>
    <qualified-type-def type-id='8f92235e' const='yes' id='b9930aae'/>
    <pointer-type-def type-id='b9930aae' size-in-bits='64' id='a6798dcc'/>
    <qualified-type-def type-id='b96825af' const='yes' id='2b61797f'/>
    <pointer-type-def type-id='2b61797f' size-in-bits='64' id='9f7200cf'/>
    <pointer-type-def type-id='a6c45d85' size-in-bits='64' id='361f7a7d'/>
    <pointer-type-def type-id='04b99f2b' size-in-bits='64' id='e312b906'/>
    <pointer-type-def type-id='e312b906' size-in-bits='64' id='a2798044'/>
    <pointer-type-def type-id='a8c969c0' size-in-bits='64' id='4762fb09'/>
    <pointer-type-def type-id='7806e8c1' size-in-bits='64' id='06718cda'/>
    <pointer-type-def type-id='f5f68a2a' size-in-bits='64' id='1adb557f'/>
    <pointer-type-def type-id='1adb557f' size-in-bits='64' id='9c4754cf'/>
    <pointer-type-def type-id='d74ea822' size-in-bits='64' id='b65eb54f'/>
    <pointer-type-def type-id='b65eb54f' size-in-bits='64' id='7c178dff'/>
    <pointer-type-def type-id='15c5c01b' size-in-bits='64' id='7766a940'/>
    <pointer-type-def type-id='7766a940' size-in-bits='64' id='609cb1de'/>
    <pointer-type-def type-id='e69fca22' size-in-bits='64' id='e95c92f7'/>
    <pointer-type-def type-id='e95c92f7' size-in-bits='64' id='39bb31e7'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='09c8f809' size-in-bits='64' id='c6112845'/>
    <pointer-type-def type-id='48df67f7' size-in-bits='64' id='79039bc3'/>
    <pointer-type-def type-id='3cea14fd' size-in-bits='64' id='7a500391'/>
    <pointer-type-def type-id='7ae016ea' size-in-bits='64' id='e36b8b14'/>
    <pointer-type-def type-id='7f286c86' size-in-bits='64' id='250d1468'/>
    <pointer-type-def type-id='65980339' size-in-bits='64' id='7d00530d'/>
    <pointer-type-def type-id='dcd84a1f' size-in-bits='64' id='69c6e493'/>
    <pointer-type-def type-id='2ea97d28' size-in-bits='64' id='caa804f2'/>
    <pointer-type-def type-id='e6a10686' size-in-bits='64' id='1c7fc618'/>
    <pointer-type-def type-id='2790203a' size-in-bits='64' id='e6439934'/>
    <pointer-type-def type-id='8f92235e' size-in-bits='64' id='90421557'/>
    <pointer-type-def type-id='b96825af' size-in-bits='64' id='ae3e8ca6'/>
    <pointer-type-def type-id='c5c76c9c' size-in-bits='64' id='b7f9d8e6'/>
    <pointer-type-def type-id='fda39aa9' size-in-bits='64' id='8102f025'/>
    <pointer-type-def type-id='fe4e8389' size-in-bits='64' id='bd7827a5'/>
    <pointer-type-def type-id='bd5c1b1f' size-in-bits='64' id='e2e31bfb'/>
    <pointer-type-def type-id='c039af2e' size-in-bits='64' id='debb4ee8'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <qualified-type-def type-id='eaa32e2f' const='yes' id='83be723c'/>
    <pointer-type-def type-id='83be723c' size-in-bits='64' id='7acd98a2'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <class-decl name='pl_engine' is-struct='yes' visibility='default' is-declaration-only='yes' id='99ea0730'/>
    <class-decl name='pl_model' is-struct='yes' visibility='default' is-declaration-only='yes' id='0e5aeb27'/>
    <class-decl name='pl_request' is-struct='yes' visibility='default' is-declaration-only='yes' id='b0570807'/>
    <class-decl name='pl_runtime' is-struct='yes' visibility='default' is-declaration-only='yes' id='e1995222'/>
    <class-decl name='pl_target_pages' is-struct='yes' visibility='default' is-declaration-only='yes' id='3ed5614c'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='pl_draft_noise' mangled-name='pl_draft_noise' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_draft_noise'>
      <parameter type-id='9c313c2d' name='seed'/>
      <parameter type-id='8f92235e' name='step'/>
      <parameter type-id='e69fca22' name='token'/>
      <return type-id='a0eb0f08'/>
    </function-decl>
    <function-decl name='pl_version' mangled-name='pl_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_version'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='pl_free' mangled-name='pl_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_free'>
      <parameter type-id='eaa32e2f' name='memory'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='pl_runtime_create' mangled-name='pl_runtime_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_runtime_create'>
      <parameter type-id='27456378' name='options'/>
      <parameter type-id='609cb1de' name='runtime'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_runtime_release' mangled-name='pl_runtime_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_runtime_release'>
      <parameter type-id='7766a940' name='runtime'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='pl_runtime_get_info' mangled-name='pl_runtime_get_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_runtime_get_info'>
      <parameter type-id='2102cf73' name='runtime'/>
      <return type-id='4e47c03e'/>
    </function-decl>
    <function-decl name='pl_model_open' mangled-name='pl_model_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_open'>
      <parameter type-id='d5f50323' name='options'/>
      <parameter type-id='9c4754cf' name='model'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_model_release' mangled-name='pl_model_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_release'>
      <parameter type-id='1adb557f' name='model'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='pl_model_get_info' mangled-name='pl_model_get_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_get_info'>
      <parameter type-id='ca1fbcb0' name='model'/>
      <return type-id='55a51213'/>
    </function-decl>
    <function-decl name='pl_model_tokenize' mangled-name='pl_model_tokenize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_tokenize'>
      <parameter type-id='ca1fbcb0' name='model'/>
      <parameter type-id='80f4b756' name='text'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='f0981eec' name='flags'/>
      <parameter type-id='39bb31e7' name='tokens'/>
      <parameter type-id='78c01427' name='count'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_model_detokenize' mangled-name='pl_model_detokenize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_detokenize'>
      <parameter type-id='ca1fbcb0' name='model'/>
      <parameter type-id='abc77ba8' name='tokens'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='9b23c9ad' name='text'/>
      <parameter type-id='78c01427' name='length'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_model_token_bytes' mangled-name='pl_model_token_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_token_bytes'>
      <parameter type-id='ca1fbcb0' name='model'/>
      <parameter type-id='e69fca22' name='token'/>
      <parameter type-id='78c01427' name='length'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='pl_model_chat_render' mangled-name='pl_model_chat_render' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_chat_render'>
      <parameter type-id='ca1fbcb0' name='model'/>
      <parameter type-id='80f4b756' name='chat'/>
      <parameter type-id='b59d7dce' name='chat_length'/>
      <parameter type-id='9b23c9ad' name='text'/>
      <parameter type-id='78c01427' name='length'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_model_chat_tokenize' mangled-name='pl_model_chat_tokenize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_model_chat_tokenize'>
      <parameter type-id='ca1fbcb0' name='model'/>
      <parameter type-id='80f4b756' name='chat'/>
      <parameter type-id='b59d7dce' name='chat_length'/>
      <parameter type-id='39bb31e7' name='tokens'/>
      <parameter type-id='78c01427' name='count'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_engine_create' mangled-name='pl_engine_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_engine_create'>
      <parameter type-id='9d37ade8' name='options'/>
      <parameter type-id='a2798044' name='engine'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_engine_destroy' mangled-name='pl_engine_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_engine_destroy'>
      <parameter type-id='e312b906' name='engine'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='pl_engine_get_info' mangled-name='pl_engine_get_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_engine_get_info'>
      <parameter type-id='dff3e923' name='engine'/>
      <return type-id='ccef872e'/>
    </function-decl>
    <function-decl name='pl_engine_get_model' mangled-name='pl_engine_get_model' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_engine_get_model'>
      <parameter type-id='dff3e923' name='engine'/>
      <return type-id='ca1fbcb0'/>
    </function-decl>
    <function-decl name='pl_engine_get_load' mangled-name='pl_engine_get_load' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_engine_get_load'>
      <parameter type-id='e312b906' name='engine'/>
      <parameter type-id='4762fb09' name='load'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='pl_engine_event_fd' mangled-name='pl_engine_event_fd' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_engine_event_fd'>
      <parameter type-id='dff3e923' name='engine'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='pl_tokenize' mangled-name='pl_tokenize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_tokenize'>
      <parameter type-id='dff3e923' name='engine'/>
      <parameter type-id='80f4b756' name='text'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='f0981eec' name='flags'/>
      <parameter type-id='39bb31e7' name='tokens'/>
      <parameter type-id='78c01427' name='count'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_detokenize' mangled-name='pl_detokenize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_detokenize'>
      <parameter type-id='dff3e923' name='engine'/>
      <parameter type-id='abc77ba8' name='tokens'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='9b23c9ad' name='text'/>
      <parameter type-id='78c01427' name='length'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_token_bytes' mangled-name='pl_token_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_token_bytes'>
      <parameter type-id='dff3e923' name='engine'/>
      <parameter type-id='e69fca22' name='token'/>
      <parameter type-id='78c01427' name='length'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='pl_chat_render' mangled-name='pl_chat_render' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_chat_render'>
      <parameter type-id='dff3e923' name='engine'/>
      <parameter type-id='80f4b756' name='chat'/>
      <parameter type-id='b59d7dce' name='chat_length'/>
      <parameter type-id='9b23c9ad' name='text'/>
      <parameter type-id='78c01427' name='length'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_chat_tokenize' mangled-name='pl_chat_tokenize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_chat_tokenize'>
      <parameter type-id='dff3e923' name='engine'/>
      <parameter type-id='80f4b756' name='chat'/>
      <parameter type-id='b59d7dce' name='chat_length'/>
      <parameter type-id='39bb31e7' name='tokens'/>
      <parameter type-id='78c01427' name='count'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_request_submit' mangled-name='pl_request_submit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_request_submit'>
      <parameter type-id='e312b906' name='engine'/>
      <parameter type-id='b3e48b8b' name='options'/>
      <parameter type-id='7c178dff' name='request'/>
      <parameter type-id='06718cda' name='error'/>
      <return type-id='8b0b6a3f'/>
    </function-decl>
    <function-decl name='pl_request_next' mangled-name='pl_request_next' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_request_next'>
      <parameter type-id='b65eb54f' name='request'/>
      <parameter type-id='95e97e5e' name='timeout_ms'/>
      <return type-id='33b3bb4f'/>
    </function-decl>
    <function-decl name='pl_request_prompt' mangled-name='pl_request_prompt' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_request_prompt'>
      <parameter type-id='36088928' name='request'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='abc77ba8'/>
    </function-decl>
    <function-decl name='pl_request_memory' mangled-name='pl_request_memory' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_request_memory'>
      <parameter type-id='36088928' name='request'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='pl_request_cancel' mangled-name='pl_request_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_request_cancel'>
      <parameter type-id='b65eb54f' name='request'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='pl_request_release' mangled-name='pl_request_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='pl_request_release'>
      <parameter type-id='b65eb54f' name='request'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-type size-in-bits='64' id='9b66c5e9'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='a0eb0f08'/>
      <return type-id='c894953d'/>
    </function-type>
    <function-type size-in-bits='64' id='09c8f809'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='2730cd38'/>
      <parameter type-id='65c14f6f'/>
      <parameter type-id='06718cda'/>
      <return type-id='8b0b6a3f'/>
    </function-type>
    <function-type size-in-bits='64' id='48df67f7'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='2730cd38'/>
      <parameter type-id='06718cda'/>
      <return type-id='8b0b6a3f'/>
    </function-type>
    <function-type size-in-bits='64' id='3cea14fd'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='3c36bc17'/>
      <parameter type-id='63e171df'/>
      <parameter type-id='06718cda'/>
      <return type-id='8b0b6a3f'/>
    </function-type>
    <function-type size-in-bits='64' id='7ae016ea'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='f9c0e4c0'/>
      <parameter type-id='63e171df'/>
      <parameter type-id='06718cda'/>
      <return type-id='8b0b6a3f'/>
    </function-type>
    <function-type size-in-bits='64' id='7f286c86'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='0e866a46'/>
      <parameter type-id='06718cda'/>
      <return type-id='8b0b6a3f'/>
    </function-type>
    <function-type size-in-bits='64' id='65980339'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='06718cda'/>
      <return type-id='8b0b6a3f'/>
    </function-type>
    <function-type size-in-bits='64' id='dcd84a1f'>
      <parameter type-id='2730cd37'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='abc77ba8'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='a6c45d85'/>
      <parameter type-id='e95c92f7'/>
      <parameter type-id='361f7a7d'/>
      <return type-id='8f92235e'/>
    </function-type>
    <function-type size-in-bits='64' id='2ea97d28'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='8f92235e'/>
    </function-type>
    <function-type size-in-bits='64' id='e6a10686'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='8f92235e'/>
      <return type-id='8f92235e'/>
    </function-type>
    <function-type size-in-bits='64' id='2790203a'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='8f92235e'/>
    </function-type>
    <function-type size-in-bits='64' id='c5c76c9c'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='fda39aa9'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='fe4e8389'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='a6798dcc'/>
      <parameter type-id='8f92235e'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='bd5c1b1f'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='abc77ba8'/>
      <parameter type-id='8f92235e'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c039af2e'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
