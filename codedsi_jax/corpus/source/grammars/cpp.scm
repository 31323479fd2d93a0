(function_definition declarator: (_) @name (try_statement)) @function
(translation_unit (declaration (init_declarator declarator: (identifier) @name value: (lambda_expression)) @function))
(declaration_list (declaration (init_declarator declarator: (identifier) @name value: (lambda_expression)) @function))
(class_specifier name: (_) @name body: (_)) @type
(namespace_definition name: (_) @name) @scope
(translation_unit (alias_declaration name: (_) @name) @type)
(declaration_list (alias_declaration name: (_) @name) @type)
(template_declaration (alias_declaration name: (_) @name) @type)
(concept_definition name: (_) @name) @type
