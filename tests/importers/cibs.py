"""Pieces of a CIB, and the real Pacemaker tools working on a file."""

import os
import re
import subprocess

from tests import needs

NODES = ("n1", "n2", "n3")


def pairs(tag, owner, values):
    body = "".join(
        f'<nvpair id="{owner}-{tag}-{key}" name="{key}" value="{value}"/>'
        for key, value in (values or {}).items()
    )
    return f'<{tag} id="{owner}-{tag}">{body}</{tag}>' if body else ""


def node(name, uses=None, attributes=None):
    inside = pairs("utilization", name, uses) + pairs("instance_attributes", name, attributes)
    return f'<node id="{name[1:]}" uname="{name}">{inside}</node>'


def primitive(name, agent="ocf:heartbeat:Dummy", params=None, meta=None, uses=None, ops=""):
    standard, *provider, kind = agent.split(":")
    provided = "".join(f' provider="{each}"' for each in provider)
    return (
        f'<primitive id="{name}" class="{standard}"{provided} type="{kind}">'
        + pairs("instance_attributes", name, params)
        + pairs("meta_attributes", name, meta)
        + pairs("utilization", name, uses)
        + (f"<operations>{ops}</operations>" if ops else "")
        + "</primitive>"
    )


def primitives(names):
    return "".join(map(primitive, names))


def prefers(resource, host, score, name=None):
    name = name or f"{resource}-{host}"
    return f'<rsc_location id="{name}" rsc="{resource}" node="{host}" score="{score}"/>'


def named(name, operation, value, attribute="#uname"):
    return (
        f'<expression id="{name}" attribute="{attribute}" operation="{operation}" value="{value}"/>'
    )


def rule(name, score, *parts, joined="and"):
    return f'<rule id="{name}" score="{score}" boolean-op="{joined}">{"".join(parts)}</rule>'


def ruled(resource, *rules, name=None):
    name = name or f"{resource}-ruled"
    return f'<rsc_location id="{name}" rsc="{resource}">{"".join(rules)}</rsc_location>'


def colocated(one, other, score):
    return f'<rsc_colocation id="{one}-{other}" rsc="{one}" with-rsc="{other}" score="{score}"/>'


def members(name, resources, attributes=""):
    refs = "".join(f'<resource_ref id="{each}"/>' for each in resources)
    return f'<resource_set id="{name}" {attributes}>{refs}</resource_set>'


FENCE = primitive("fence", "stonith:fence_dummy", {"pcmk_host_list": " ".join(NODES)})


def configuration(resources="", constraints="", nodes=None, properties=None, more="", fence=FENCE):
    nodes = "".join(map(node, NODES)) if nodes is None else nodes
    return (
        f"<configuration><crm_config>{pairs('cluster_property_set', 'options', properties)}"
        f"</crm_config>\n<nodes>{nodes}</nodes>\n<resources>{fence}{resources}</resources>\n"
        f"<constraints>{constraints}</constraints>\n{more}</configuration>"
    )


class Pacemaker:
    """With CIB_file set, the tools edit that file and look for no cluster."""

    def __init__(self, path, configured):
        self.path = path
        path.write_text(self.run("cibadmin", "--empty"))
        self.run("cibadmin", "--replace", "--scope", "configuration", "--xml-text", configured)
        self.settle(*(f"--node-up={name}" for name in NODES))

    def run(self, program, *arguments):
        environment = os.environ | {
            "CIB_file": str(self.path),
            "CIB_shadow_dir": str(self.path.parent),
        }
        command = [needs.program(program), *arguments]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def set_role(self, role, *resources):
        for name in resources:
            self.run("crm_resource", "-r", name, "--meta", "-p", "target-role", "-v", role)

    def settle(self, *happenings):
        """Carry out what the scheduler decides, and return where each resource then runs."""
        file = str(self.path)
        options = ["--simulate", "--quorum=true", "--xml-file", file, "--save-output", file]
        told = self.run("crm_simulate", *options, *happenings).split("Revised Cluster Status")[1]
        found = re.findall(r"\* (\S+)\s+\(ocf\S+\):\s+(?:Started (\S+)|Stopped)", told)
        return {name: host or None for name, host in found}
