"""What the mock has sent and expects back."""

from dataclasses import dataclass, field


@dataclass
class Issued:
    thinking_by_call: dict = field(default_factory=dict)

    # Messages
    thinking_by_signature: dict = field(default_factory=dict)
    prefix_by_signature: dict = field(default_factory=dict)
    paused_calls: set = field(default_factory=set)

    # Responses. Items are known by their ids.
    reasoning_by_content: dict = field(default_factory=dict)
    reasoning_before: dict = field(default_factory=dict)
    item_after: dict = field(default_factory=dict)
    phases: dict = field(default_factory=dict)
