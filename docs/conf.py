"""Builds the manual as a site. The pages stay plain Markdown, which any viewer can show.

What only the site has is added here: the sidebar, and the references of commands and of Python.
"""

import inspect
import re

import typer

import bness
from bness.cli import app

project, release = "bness", bness.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
html_theme, html_title = "furo", f"bness {release}"
html_show_copyright = html_copy_source = smartquotes = False
myst_heading_anchors = 4
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
python_use_unqualified_type_names = True
copybutton_exclude = ".linenos, .gp, .go"

IN_THE_REPOSITORY = r"\[([^\]]*)\]\((?:\.\./)+(benchmarks/[^)#]*)[^)]*\)"
"""A link to a page that the site does not have."""
CLASSES_THAT_USERS_MAKE = {"bness.JetClass", "bness.ReadOptions", "bness.Runner"}
METHODS_FOR_USERS = (
    "plot.*|.*histogram|point|table|save|read|changed|score|details|judge|flipped|stored|for_signal"
)


def sidebar(index):
    """A group for each section of the first page, with the pages that it lists."""
    for section in index.split("\n## ")[1:]:
        links = re.findall(r"^- \[(.*?)\]\((.*?)\.md\)", section, re.MULTILINE)
        yield f"```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}"
        yield "\n".join(f"{title} <{page}>" for title, page in links) + "\n```"


def commands():
    """What `--help` says of each command, with its options as a table."""
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"## `bness {name}`", inspect.cleandoc(command.help))
        if command.params:
            yield "\n".join(["| Argument | Meaning |", "|---|---|", *map(row, command.params)])


def row(option):
    flags = [flag for flag in option.opts if flag.startswith("-")]
    written = f"{', '.join(flags)} {option.metavar or ''}".strip()
    text = re.sub(r"(?<![`\w])--[\w-]+", r"`\g<0>`", option.help)
    if option.required:
        text += " It is required."
    elif option.default is not None and option.default is not False:
        text += f" The default is `{option.default}`."
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{written}`", text)) + " |"


def python():
    """The docstring of each public name."""
    for title, directive in (("Functions", "autofunction"), ("Classes", "autoclass")):
        yield f"## {title}"
        for name in bness.__all__:
            if inspect.isclass(getattr(bness, name)) == (directive == "autoclass"):
                members = "\n   :members:" if directive == "autoclass" else ""
                yield f"```{{eval-rst}}\n.. {directive}:: bness.{name}{members}\n```"


def complete(sphinx, page, source):
    """Link each `bness.NAME` to its reference, and add a page's generated part."""
    public = rf"(?<!\[)`bness\.({'|'.join(bness.__all__)})`"
    text = re.sub(public, r"{py:obj}\g<0>", source[0])
    text = re.sub(IN_THE_REPOSITORY, r"\1 (`\2`)", text)
    added = {"index": sidebar(text), "reference/commands": commands(), "reference/python": python()}
    source[0] = "\n\n".join([text, *added.get(page, ())])


def is_internal(sphinx, kind, name, member, skip, options):
    """A public class also has methods that only bness itself calls."""
    is_method = inspect.isroutine(member) and not re.fullmatch(METHODS_FOR_USERS, name)
    return skip or is_method or name == "model_config"


def shortened(sphinx, kind, name, member, options, signature, returns):
    """Nobody constructs a result, and the default runner is known by its short form."""
    if not signature:
        return None
    if kind == "class" and name not in CLASSES_THAT_USERS_MAKE:
        return "", None
    return re.sub(r"Runner\(workers=.*?>\)", "Runner()", signature), returns


def setup(sphinx):
    sphinx.connect("source-read", complete)
    sphinx.connect("autodoc-skip-member", is_internal)
    sphinx.connect("autodoc-process-signature", shortened)
