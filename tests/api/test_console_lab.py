"""The console on real guests."""

import re

import pytest
from playwright.sync_api import expect

from reberth.services.api.tokens import Tokens
from tests.api.support import serving
from tests.lab.pool import running_pool

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]


def test_a_domain_is_protected_migrated_and_failed_over(console):
    with running_pool(2) as pool, serving(pool.link.server) as http:
        h1, h2 = pool.hosts
        pool.boot()
        db = pool.lab.guest("db")
        h1.virsh("define", db.file)
        h1.virsh("start", db.uuid)
        console.open(http, Tokens(pool.link).add("ann", "operator"))
        expect(console.chips("h1", ".stranger")).to_contain_text("db")
        console.find("db")
        console.act("Protect")
        pool.await_running(db, on=h1)

        console.begin("Move")
        console.dialog.get_by_role("radio", name="h2").check()
        expect(console.dialog).to_contain_text("migrates from h1 to h2")
        console.confirm()
        console.notice.get_by_role("link").click()
        expect(console.state).to_have_text("done")
        pool.await_running(db, on=h2)  # In its first boot still.

        console.go("hosts/h2")
        expect(console.card("Fencing")).to_contain_text(re.compile(r"fence_ipmilan\s*trusted"))
        console.act("Fence", Type="h2")
        expect(console.state).to_have_text("fenced")
        assert not h2.powered
        pool.await_running(db, on=h1, boots=2)
        console.go("incidents")
        console.page.get_by_role("link", name="h2 was").click()
        expect(console.column("Outcome")).to_have_text(re.compile(r"recovered\s*on h1"))
        console.go("log")
        expect(console.page.locator("#verification .note")).to_have_class("note good")
