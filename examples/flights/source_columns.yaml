# The columns of each source, so that `medallion check` needs no data. A run does not use this file.
# `medallion columns` updates it, and you may edit it. Commit it with the code.

bronze.airlines:
  carrier: STRING
  name: STRING

bronze.airports:
  faa: STRING
  name: STRING
  lat: STRING
  lon: STRING
  alt: STRING
  tz: STRING
  dst: STRING
  tzone: STRING

bronze.flights:
  year: STRING
  month: STRING
  day: STRING
  dep_time: STRING
  sched_dep_time: STRING
  dep_delay: STRING
  arr_time: STRING
  sched_arr_time: STRING
  arr_delay: STRING
  carrier: STRING
  flight: STRING
  tailnum: STRING
  origin: STRING
  dest: STRING
  air_time: STRING
  distance: STRING
  hour: STRING
  minute: STRING
  time_hour: STRING

bronze.weather:
  origin: STRING
  year: STRING
  month: STRING
  day: STRING
  hour: STRING
  temp: STRING
  dewp: STRING
  humid: STRING
  wind_dir: STRING
  wind_speed: STRING
  wind_gust: STRING
  precip: STRING
  pressure: STRING
  visib: STRING
  time_hour: STRING
