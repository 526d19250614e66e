"""`ma.definitions(storage=)`: dagster-deltalake's storage configs, each for one bucket or account."""

from collections.abc import Mapping

import dagster as dg

from medallion_quality.errors import DefinitionError
from medallion_resources.errors import WrongSetting
from medallion_resources.storage.location import Location
from medallion_resources.storage.schemes import configs


def register_storage(storage: Mapping[str, dg.Config]) -> None:
    """From now on, reach the bucket or account of each address with its config."""
    for address, config in storage.items():
        try:
            configs.register(_storage_config(Location.parse(address), config))
        except WrongSetting as error:
            raise DefinitionError(f"storage=: {error}") from None


def _storage_config(location: Location, config: dg.Config) -> configs.StorageConfig:
    """Convert dagster-deltalake's config to our own. No error shows the config's values, since they may be secrets."""
    import dagster_deltalake

    scheme = location.scheme
    if not isinstance(config, getattr(dagster_deltalake, scheme.config_class)):
        raise WrongSetting(
            f"{location} takes dagster-deltalake's {scheme.config_class}, and got {type(config).__name__}."
        )
    settings: dict[str, str | configs.Variable] = {}
    for name, declared in type(config).model_fields.items():
        value = getattr(config, name)
        if value != declared.default:
            settings[name] = configs.Variable(value.env_var_name) if isinstance(value, dg.EnvVar) else str(value)
    if unknown := [name for name in settings if name not in scheme.config_fields]:
        raise WrongSetting(
            f"{scheme.config_class}({unknown[0]}=) is not supported, because not every library that reads {location} "
            f"can be given it. Use the environment, or: {', '.join(scheme.config_fields) or 'no settings'}."
        )
    scheme.check_config(settings)
    return configs.StorageConfig(scheme.place, settings)
