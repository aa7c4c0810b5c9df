"""Text that is in each grammar, or close to it."""

from hypothesis import strategies as st


def glued(*pieces, most=6):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def joined(*parts):
    return st.tuples(*parts).map("".join)


quantities = joined(
    st.sampled_from(["", "", "", " ", "-", "\u00a0"]),
    glued("0", "1", "25", ".", "1024", most=3),
    st.sampled_from(["", "m", "n", "k", "K", "Gi", "Ei", "E", "e3", "E-2", "e", "e9Gi", "9" * 64]),
    st.sampled_from(["", "", "", "\n", "x"]),
)
dependencies = glued(
    "npm:", "apt:", "go", "A", "@", "latest", "1", ".", "/", "-", "*", "\n", "t" * 127
)
ipv6_like = joined(
    glued("1:", "ab:", "0:1:2:", most=4),
    st.sampled_from(["", ":", "::"]),
    glued("F:", "0:", "12345:", most=5),
    st.sampled_from(["", "1", "1.2.3.4", "1.2.3.04"]),
)
rules = joined(
    st.one_of(
        glued("*.", "a", "b.", "-", "_", "1", "0x", "A", "x" * 62 + ".", "y" * 63, "é"),
        st.ip_addresses().map(str),
        st.ip_addresses().map("[{}]".format),
        ipv6_like,
    ),
    st.sampled_from(["", "", "", "/0", "/32", "/33", "/128", "/129", "/08"]),
    st.sampled_from(["", "", "", ":443", ":0", ":65535", ":65536", ":", "\n"]),
)
images = joined(
    st.sampled_from(["", "", "a.test/", "a.test:5000/", "localhost/", "A.test/", "docker://", "-"]),
    glued("team", "/", "dev", ".", "_", "-", "X", most=4),
    st.sampled_from(["", ":3", ":", ":-3", ":A_b.c", "\n"]),
    st.sampled_from(["", "", "@sha256:" + "a" * 64, "@sha256:a"]),
)
packages = glued("lib", "g++", "-", "=1.2~b", ":i386", " ", "/", "\n", "p" * 127, most=4)

_anything = st.sampled_from([None, True, 0, 1, 2.5, "", "true", [], {}, [[]], [None], {"a": "b"}])


def _section(**fields):
    optional = {name: st.one_of(values, _anything) for name, values in fields.items()}
    return st.fixed_dictionaries({}, optional=optional)


_names = st.sampled_from(
    ["A", "a_1", "1a", "", "A=B", "A\n", "HOME", "HOMES", "N" * 128, "N" * 129]
)
_texts = st.sampled_from(["", "$(a) b\n", "a\0", "x" * 2048, "x" * 2049, "x" * 4097]) | _anything

templates = st.one_of(
    _section(env=st.dictionaries(_names, _texts, max_size=2)),
    _section(setup=st.lists(_texts, max_size=2), install=st.lists(_texts, max_size=2)),
    _section(image=images, packages=st.lists(packages, max_size=2)),
    _section(
        services=st.dictionaries(
            st.sampled_from(["db", "setup", "setup2", "a b", "-a", "n" * 33]),
            _section(run=_texts, ready=_texts) | _anything,
            max_size=2,
        )
    ),
    _section(resources=_section(cpu=quantities, memory=quantities, pvcSize=quantities)),
    _section(resources=_section(cpu=st.just("1"), pvc_size=st.just("1"))),
    _section(dependencies=st.lists(st.just("fd") | dependencies, max_size=3), other=_anything),
    _section(
        egressPolicy=_section(
            denyByDefault=st.booleans(),
            allowed=st.lists(rules, max_size=2),
            denied=st.integers(99, 102).map(lambda count: ["a.test"] * count),
        )
    ),
)
