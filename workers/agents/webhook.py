class Webhook: ...


def checked_webhooks(webhooks):
    return list(webhooks)
