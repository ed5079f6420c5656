from tests.wakeline.replay.desk import Cap, desk


class Chatty(Cap):
    def before_model(self, ctx, request):
        print("Not a row.")
        if ctx.get("broken"):
            raise KeyError("plan")


agent = desk(hooks=[Chatty()])
