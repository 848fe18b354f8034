"""Making minions of instances that something else launched, such as an autoscaling group."""
