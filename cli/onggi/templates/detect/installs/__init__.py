"""Each module here proposes one language's runtime, package manager and `install` commands."""

from onggi.templates.detect.installs import go, jvm, node, python, ruby, rust

# A Python or Ruby package's build may call the compilers of those before it.
ECOSYSTEMS = (rust.CARGO, go.GO, jvm.JVM, node.NODE, python.PYTHON, ruby.BUNDLER)
