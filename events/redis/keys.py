"""The name of every key that a pool has in Redis."""


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.log = f"{prefix}:log"
        self.head = f"{prefix}:log:head"
        self.snapshot = f"{prefix}:log:snapshot"
        self.base = f"{prefix}:log:base"
        self.lost = f"{prefix}:log:lost"
        self.begun = f"{prefix}:log:begun"
        self.archiving = f"{prefix}:log:archiving"
        self.token = f"{prefix}:leader:token"
        self.lease = f"{prefix}:leader:lease"
        self.standby = f"{prefix}:leader:standby"
        self.wake = f"{prefix}:leader:wake"
        self.halted = f"{prefix}:leader:halted"
        self.commands = f"{prefix}:commands"
        self.posts = f"{prefix}:commands:posts"
        self.notes = f"{prefix}:notes"
        self.tokens = f"{prefix}:tokens"
        self.roster = f"{prefix}:members"
        self.roster_stamp = f"{prefix}:members:stamp"
        self.queues = f"rq:pool:{prefix}:"  # How each of rq's keys begins.
        self.published = self.board("head")
        self.partial = self.board("partial")
        self.release = self.board("release")
        self.pool = self.board("pool")
        self.vitals = self.board("vitals")
        self.load = self.board("load")
        self.hosts = self.board("hosts")
        self.resources = self.board("resources")
        self.rules = self.board("rules")
        self.open_plans = self.board("open-plans")
        self.ended_plans = self.board("ended-plans")
        self.targets = self.board("targets")
        self.outbox = self.board("outbox")

    def board(self, part: str) -> str:
        return f"{self.prefix}:board:{part}"

    def definitions(self, first_digit: str) -> str:
        return f"{self.prefix}:log:definitions:{first_digit}"

    def command_part(self, upload: str, part: int | str) -> str:
        return f"{self.commands}:parts:{upload}:{part}"

    def plan_orders(self, plan: int | str) -> str:
        return self.board(f"orders:{plan}")

    def inbox(self, host: str) -> str:
        return f"{self.prefix}:inbox:{host}"

    def orders(self, host: str) -> str:
        return f"{self.prefix}:orders:{host}"

    def member_report(self, name: str) -> str:
        return f"{self.prefix}:members:report:{name}"

    def step_aside(self, name: str) -> str:
        return f"{self.prefix}:members:aside:{name}"

    def outcome(self, id: str) -> str:
        return f"{self.prefix}:outcome:{id}"
