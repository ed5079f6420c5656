"""The example models in error messages and the manual. A test checks them against the providers' SDKs."""

OPENAI = "openai:gpt-6.2-sol"
OPENAI_SMALL = "openai:gpt-6-luna"
ANTHROPIC = "anthropic:claude-sonnet-5-6"
GOOGLE = "google:gemini-3.8-flash"
BEDROCK = "bedrock:global.anthropic.claude-sonnet-5-6"
