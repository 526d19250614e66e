"""The engines that run queries: Apache Spark on this machine or a cluster, Spark Connect, and Sail."""
