# Usage: LITELLM_MASTER_KEY=sk-... litellm --host 127.0.0.1 --config litellm_proxy.yaml
model_list:
  - model_name: gpt
    litellm_params: {model: openai/gpt-4.1}
  - model_name: sonnet
    litellm_params: {model: anthropic/claude-sonnet-4-5}
  - model_name: opus
    litellm_params: {model: anthropic/claude-opus-5-5}

litellm_settings:
  callbacks: attncompress.integrations.litellm.callback
