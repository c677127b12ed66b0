//! What an attempt is to do, and what its jobs report
