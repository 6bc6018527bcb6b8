site_name: Stackland
site_description: A self-hosted merge bot for ghstack stacks and plain pull requests on GitHub
site_dir: .cache/site
theme:
  name: mkdocs

# `mkdocs build --strict` fails on each of these.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
