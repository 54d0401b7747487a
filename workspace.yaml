load_from:
  - python_module:
      module_name: vol_assets.definitions
      location_name: vol_assets
