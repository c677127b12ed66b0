//! Translates the settings of other loaders
