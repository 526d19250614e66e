type: medallion_assets.LakehouseComponent

attributes:
  lake: lake
  schedule: "0 2 * * *"
