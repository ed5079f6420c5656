"""What the chat protocols share: one reading of the log, and one set of rights. It has no protocol's types.

A protocol's route has `guards=[intake.guard]` and `needs("send")`, and takes these steps:

1. `intake.body_of(request)` reads the body, and `attachments.attachment` makes blocks of its files.
2. `await Chat.open(gateway, caller, agent, session)` checks the token and the agent, wherever the protocol
   names them. With no session, it makes up a new one, which a limited token may not have.
3. `await chat.read()` gives a `Reading`: the last turn, or as much more as the protocol asks for, with what
   a limited token may not see left out. Its `state` has the calls that wait and the last outcome.
4. `chat.create`, `chat.send` and `chat.decide` store what is new. `chat.decisions` checks decisions
   first, so that a bad request stores nothing. Read again after `create`. `MessageIds` makes a prompt's
   key from the client's id for the message.
   A `going_back.Replacement` edits or regenerates.
5. `await chat.follow(reading)` gives a `Follower`. Its `items()` go on where the reading ends, until the
   open prompts have ended or the run parks. Then `follower.state` says which it was.

The protocol turns the reading and the items into its own frames, and hands those to `streams.Relay`. Once the
first are sent, it drops the reading and tells `memory.current_claim` how many bytes it keeps.
"""
