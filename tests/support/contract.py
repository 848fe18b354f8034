"""The names that the stock driver offers, which this one must keep."""

# ruff: noqa: SIM905

#: Salt itself calls these.
CALLED_BY_CORE = """
    get_configured_provider optimize_providers avail_locations avail_images avail_sizes
    list_nodes_full list_nodes list_nodes_min list_nodes_select create destroy
    volume_create volume_list
""".split()

#: These take an instance, by ``-a``.
ACTIONS = """
    start stop reboot show_instance rename set_tags get_tags del_tags
    show_term_protect enable_term_protect disable_term_protect
    show_detailed_monitoring enable_detailed_monitoring disable_detailed_monitoring
    show_delvol_on_destroy delvol_on_destroy keepvol_on_destroy
    get_console_output get_password_data
    create_attach_volumes attach_volume detach_volume delete_volume show_volume
    ssm_create_association ssm_describe_association
""".split()

#: These take a provider, by ``-f``.
ON_A_PROVIDER = """
    create_volume describe_volumes
    create_snapshot delete_snapshot copy_snapshot describe_snapshots
    create_keypair show_keypair delete_keypair import_keypair show_image register_image
    update_pricing show_pricing
""".split()

FUNCTIONS = [*CALLED_BY_CORE, *ACTIONS, *ON_A_PROVIDER]

PROVIDER_KEYS = """
    id key role_arn service_url endpoint aws_api_version ec2_api_version owner rename_on_destroy
""".split()

HOST_KEYS = """
    location image size keyname private_key min_instance max_instance
    userdata_file userdata userdata_template securitygroup securitygroupid securitygroupname
    subnetid subnetname iam_profile availability_zone tenancy placementgroup
    ebs_optimized termination_protection block_device_mappings del_root_vol_on_destroy
    volumes del_all_vols_on_destroy network_interfaces spot_config tag ssm_document
    instance_id reactor ssh_interface salt_interface ssh_username
    ssh_gateway ssh_gateway_port ssh_gateway_username ssh_gateway_private_key
    ssh_gateway_password ssh_gateway_command
    deploy display_ssh_output script keysize known_hosts_file
    ssh_port ssh_connect_timeout wait_for_passwd_timeout wait_for_passwd_maxtries
    wait_for_ip_timeout wait_for_ip_interval wait_for_ip_interval_multiplier
    wait_for_spot_timeout wait_for_spot_interval wait_for_spot_interval_multiplier
    wait_for_spot_max_failures
    win_installer win_username win_password win_deploy_auth_retries win_deploy_auth_retry_delay
    use_winrm winrm_port winrm_verify_ssl
""".split()

MAIN_KEYS = """
    update_cachedir diff_cache_events cache_event_strip_fields filter_events query.selection
""".split()

KEYS = [*PROVIDER_KEYS, *HOST_KEYS, *MAIN_KEYS]

#: Each tag less ``salt/cloud/``, with its label and the keys that its payload always has.
EVENTS = {
    "NAME/creating": ("starting create", "name profile provider driver"),
    "NAME/requesting": ("requesting instance", "location kwargs"),
    "NAME/waiting_for_spot": ("waiting for spot instance", ""),
    "NAME/querying": ("querying instance", "instance_id"),
    "NAME/query_reactor": ("instance queried", "data"),
    "NAME/tagging": ("setting tags", "tags"),
    "spot_request_ID/tagging": ("setting tags", "tags"),
    "NAME/waiting_for_ssh": ("waiting for ssh", "ip_address"),
    "NAME/ssh_ready_reactor": ("ssh is available", "ip_address"),
    "NAME/attaching_volumes": ("attaching volumes", "volumes"),
    "NAME/deploying": ("executing deploy script", "kwargs"),
    "NAME/deploy_script": ("NAME has been deployed at ADDRESS", "name host"),
    "NAME/deploy_windows": ("NAME has been deployed at ADDRESS", "name"),
    "NAME/created": ("created instance", "name profile provider instance_id"),
    "block_volume_ID/tagging": ("setting tags", "tags"),
    "NAME/stopping": ("stopping instance", "name instance_id"),
    "NAME/cache_node_diff": ("node data differs", "new_data cache_data"),
    "NAME/starting": ("starting instance", "name instance_id"),
    "NAME/destroying": ("destroying instance", "name instance_id"),
    "NAME/destroyed": ("destroyed instance", "name instance_id"),
    "NAME/cache_node_new": ("new node found", "new_data"),
    "NAME/cache_node_missing": ("cached node missing from provider", ""),
}
