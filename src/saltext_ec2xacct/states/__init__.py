"""The states as Salt loads them: ``ec2xacct.*``, and stand-ins for Salt's ``cloud`` states."""
