import dagster as dg

from shop import ROOT

defs = dg.load_from_defs_folder(path_within_project=ROOT)
