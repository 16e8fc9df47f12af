# From the checkout's root: micromamba create -f environment.yml (or conda env create)
# Python comes from conda-forge, and the packages from the same pins as in .venv.
name: cotlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c constraints.txt
      - -e .[dev]
