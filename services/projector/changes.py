"""What has changed in the state since somebody last looked."""


class Changes:
    def __init__(self) -> None:
        self.hosts: dict[str, None] = {}
        self.resources: dict[str, None] = {}
        self.plans: dict[int, None] = {}
        self.outbox: dict[int, None] = {}
        self.orders: dict[tuple[int, str], None] = {}  # By plan and "HOST/RESOURCE".

    def add(self, other: "Changes") -> None:
        self.hosts |= other.hosts
        self.resources |= other.resources
        self.plans |= other.plans
        self.outbox |= other.outbox
        self.orders |= other.orders

    def take_hosts(self) -> dict[str, None]:
        hosts, self.hosts = self.hosts, {}
        return hosts

    def take_resources(self) -> dict[str, None]:
        resources, self.resources = self.resources, {}
        return resources
