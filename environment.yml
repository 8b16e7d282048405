# From the root of the checkout: micromamba create -f environment.yml
name: benchkit
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - jupyterlab
  - papermill
  - pandas>=3
  - seaborn
  - scipy
  - ipywidgets
  - nbval
  - nbconvert-core # JupyterLab needs it. Plain nbconvert would bring pandoc, which is GPL.
  - pip
  # The rest comes from PyPI: conda-forge's ffmpeg has no libvmaf, and its mcp is too old.
  - pip:
      - -e .[dev]
