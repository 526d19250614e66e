load_from:
  - python_file:
      relative_path: examples/toads/pipeline.py
      working_directory: examples/toads
      location_name: toads
  - python_file:
      relative_path: examples/flights/pipeline.py
      working_directory: examples/flights
      location_name: flights
